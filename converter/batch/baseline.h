#pragma once

#include "converter/batch/job.h"

namespace omf {

/// How much worse than its baseline a job may be. The defaults let rounding on another CPU pass.
struct Tolerances {
  double cosine_drop = 0.0005;
  /// For the agreement, the metric against the labels, and the fidelity. Unlike a cosine these move in steps, when a
  /// close call falls the other way; this allows for one sample in a hundred.
  double task_drop = 0.01;
  double size_growth = 0.01;  ///< As a share of the old size.
  double npu_share_drop = 0.01;
  bool allows_missing_jobs = false;
};

/// The figures of earlier batches, by job name.
class Baseline {
 public:
  /// `jobs` are all those of the batch, whatever the shard. Throws if the summaries have figures for none of them,
  /// since then nothing could fail.
  Baseline(const std::vector<std::string>& summaries, const std::vector<Job>& jobs, const Tolerances& tolerances);

  /// Turns a pass into a regression if it is one.
  void mark_regression(JobResult& result) const;
  /// A regression for each job that the baseline has and the batch lacks.
  const std::vector<JobResult>& missing_jobs() const { return missing_jobs_; }

 private:
  std::map<std::string, JobFigures> figures_;
  std::vector<JobResult> missing_jobs_;
  Tolerances tolerances_;
};

}  // namespace omf
