#pragma once

#include <functional>
#include <map>
#include <string>

#include "calibration/samples/samples.h"
#include "calibration/tasks/task.h"

namespace omf {

/// A metric that the caller brings, in place of the task's. Its figure is the mean of the samples' scores.
struct OwnMetric {
  using Outputs = std::map<std::string, Tensor>;

  std::string name;
  /// From 0 to 1, and more is better. It gets the outputs that an app gets. Several threads may call it at once.
  std::function<double(const std::string& sample, const Outputs& outputs)> score;
};

/// The samples, each with a label that scores outputs by that metric.
SampleSet with_labels_of_metric(const OwnMetric& metric, const SampleSet& samples, const Task& task);

}  // namespace omf
