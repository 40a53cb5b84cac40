#pragma once

#include "converter/batch/job.h"

namespace omf {

/// How much worse than its baseline a job may be. The defaults let rounding on another CPU pass.
struct Tolerances {
  double cosine_drop = 0.0005;
  double size_growth = 0.01;  ///< As a share of the old size.
  double npu_share_drop = 0.01;
};

/// The figures of earlier batches, by job name.
class Baseline {
 public:
  /// Throws if the summaries have no figures for any of the jobs, since then nothing could fail.
  Baseline(const std::vector<std::string>& summaries, const std::vector<Job>& jobs, const Tolerances& tolerances);

  /// Turns a pass into a regression if it is one.
  void mark_regression(JobResult& result) const;

 private:
  std::map<std::string, JobFigures> figures_;
  Tolerances tolerances_;
};

}  // namespace omf
