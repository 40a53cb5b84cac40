#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "calibration/tasks/task_metric.h"

namespace omf {

/// One thing of the reference, and the same of the candidate.
template <class Value>
struct BeforeAndAfter {
  Value before, after;
};

/// Measures the first answer of two models against the labels of the samples.
class LabelScorer {
 public:
  virtual ~LabelScorer() = default;

  /// As Metric::observe, for a sample that has a label.
  virtual Workers::Merge observe(const SampleSet& samples, size_t index, const BeforeAndAfter<Answer>& answers) = 0;
  /// The first runs from 0 to 1, and more is better. Empty if the labels that were seen allow no metric.
  virtual std::vector<LabelledMetric> results() const = 0;
};

/// The task must outlive it.
std::unique_ptr<LabelScorer> make_label_scorer(const Task& task);

// What the scorers are built from.

/// The share of cases that each model gets right.
LabelledMetric share_metric(std::string name, const std::vector<BeforeAndAfter<bool>>& are_right);

/// The mean of each model's scores.
LabelledMetric mean_metric(const std::string& name, const BeforeAndAfter<std::vector<double>>& scores);

/// Metrics that are functions of all samples together, one per name. Both statistics see the same resamples.
std::vector<LabelledMetric> resampled_metrics(const std::vector<std::string>& names, size_t samples,
                                              const BeforeAndAfter<Statistic>& statistics, int resamples = 1000);

/// For metrics that follow from numbers which are summed over the samples, such as edits and characters.
class SummingScorer : public LabelScorer {
 public:
  Workers::Merge observe(const SampleSet& samples, size_t index, const BeforeAndAfter<Answer>& answers) final;
  std::vector<LabelledMetric> results() const final;

 protected:
  /// A shorter list counts as if zeros followed.
  using Sums = std::vector<double>;

  explicit SummingScorer(std::vector<std::string> names) : names_(std::move(names)) {}

  virtual BeforeAndAfter<Sums> count(const SampleSet& samples, size_t index,
                                     const BeforeAndAfter<Answer>& answers) const = 0;
  /// One per name.
  virtual std::vector<double> metrics_of(const Sums& sums) const = 0;

 private:
  std::vector<std::string> names_;
  BeforeAndAfter<std::vector<Sums>> counts_;  ///< Per sample.
};

// The scorers whose labels lie in a picture, from picture_scorers.cpp.

std::unique_ptr<LabelScorer> make_box_scorer(const Task& task);
std::unique_ptr<LabelScorer> make_point_scorer(const Task& task);
std::unique_ptr<LabelScorer> make_mask_scorer(const Task& task);

/// From pair_scorer.cpp.
std::unique_ptr<LabelScorer> make_pair_scorer();

}  // namespace omf
