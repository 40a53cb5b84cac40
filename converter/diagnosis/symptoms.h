#pragma once

#include <string>
#include <vector>

#include "calibration/metrics/metric.h"
#include "calibration/tasks/task_metric.h"
#include "optimizer/graph.h"

namespace omf {

/// Whether the float model does no better on the labels than guessing would, on enough samples to tell.
bool is_at_chance(const Task& task, const TaskResult& result);

/// Looks for signs that the float model itself does not do its job on the samples, which no comparison with it can
/// show. The usual cause is wrong preprocessing. It only watches the reference in a pass that is made anyway.
class Symptoms final : public Metric {
 public:
  /// `model` is the float model without a head. Its outputs are the first that the reference gives.
  explicit Symptoms(const Graph& model);

  Workers::Merge observe(const Outcome& outcome) override;

  /// One sentence for each sign. `result` is that of a TaskMetric in the same pass over `samples`.
  std::vector<std::string> warnings(const SampleSet& samples, const Task& task, const TaskResult& result) const;

 private:
  struct Output {
    std::string name;
    bool has_changed = false;  ///< Also set for one that is not meant to, such as a table of anchors.
    Tensor first;              ///< Its value on the first sample, until another differs.
  };

  std::vector<Output> outputs_;
};

}  // namespace omf
