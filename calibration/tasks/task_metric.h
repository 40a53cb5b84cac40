#pragma once

#include <memory>
#include <string>
#include <vector>

#include "calibration/metrics/intervals.h"
#include "calibration/metrics/metric.h"
#include "calibration/tasks/task.h"

namespace omf {

class Agreement;
class LabelScorer;

/// One of the field's own metrics, of the reference and of the candidate.
struct LabelledMetric {
  std::string name;  ///< Such as "top1", "map" or "character_error_rate".
  Figure before, after;
  /// After minus before, on the same samples. If its interval holds 0, the change may be noise.
  Figure change;
};

struct TaskResult {
  struct WorstSample {
    size_t index = 0;  ///< In the set that was evaluated.
    std::string name;
    double agreement = 0;
  };

  TaskKind kind = TaskKind::kRegress;
  /// From 0 to 1, against the reference. Of the worst output, which is `output`.
  Figure agreement;
  std::string output;
  /// Neither model gave a box, a foreground or a character on any sample, so their agreement shows nothing.
  bool nothing_found = false;
  std::vector<WorstSample> worst;  ///< A few, worst first.

  /// Why even a ruined candidate could give these answers. Empty if it could not.
  std::string blind_spot;
  std::vector<std::string> unread_outputs;      ///< Those that no answer is read from.
  std::vector<std::string> unlabelled_outputs;  ///< Those of further answers, which labels are not about.

  size_t labelled_samples = 0;
  /// Empty without labels. The first is the one for gates: it runs from 0 to 1, and more is better.
  std::vector<LabelledMetric> metrics;
  bool metric_is_own = false;  ///< It is an OwnMetric, so nothing is known of what it measures.
};

/// Measures a candidate's answers on one set of samples: against those of the reference and, if the set has labels,
/// against those. docs/tasks.md defines each figure.
class TaskMetric final : public Metric {
 public:
  /// The task's outputs start at `first_output`, so that the raw outputs in front of a head can come before them.
  explicit TaskMetric(Task task, size_t first_output = 0);
  TaskMetric(TaskMetric&&) noexcept;
  TaskMetric& operator=(TaskMetric&&) noexcept;
  ~TaskMetric() override;

  Workers::Merge observe(const Outcome& outcome) override;

  /// Needs at least one observed sample.
  TaskResult result() const;

 private:
  struct Seen {
    size_t index = 0;
    std::string name;
    double cosine = 1;  ///< Of the worst output. It orders samples whose agreement is the same.
  };

  /// Whether one of the candidate's answers is the same for all samples.
  struct Sameness {
    std::vector<double> first;
    bool has_changed = false;
  };

  /// What an OwnMetric has said of each sample.
  struct OwnScores {
    std::string metric;
    std::vector<double> before, after;
  };

  Workers::Merge observe_own(const OwnLabel& label, std::span<const Tensor> reference,
                             std::span<const Tensor> candidate, bool is_valid);
  std::string blind_spot() const;

  std::shared_ptr<const Task> task_;
  size_t first_output_;
  std::vector<Agreement> agreements_;  ///< Per answer.
  std::vector<Sameness> sameness_;     ///< Per answer.
  std::unique_ptr<LabelScorer> scorer_;
  OwnScores own_scores_;
  std::vector<Seen> seen_;
  size_t labelled_samples_ = 0;
  bool nothing_found_ = true;
};

}  // namespace omf
