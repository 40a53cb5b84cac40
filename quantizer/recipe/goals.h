#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calibration/tasks/task.h"
#include "optimizer/graph.h"

namespace omf {

/// What a model's outputs mean.
struct ModelTask {
  Task task;
  std::optional<Graph> head;  ///< If there is one, the task reads its outputs.
};

/// The gates that the recipe searches to meet. All but the first need a ModelTask.
struct AccuracyGates {
  std::optional<double> min_cosine, min_agreement, min_metric, max_metric_drop;

  bool are_on_task() const { return min_agreement || min_metric || max_metric_drop; }
  /// Those that are set.
  std::vector<std::string> flags() const {
    std::vector<std::string> set;
    if (min_cosine) set.emplace_back("--min-cosine");
    if (min_agreement) set.emplace_back("--min-agreement");
    if (min_metric) set.emplace_back("--min-metric");
    if (max_metric_drop) set.emplace_back("--max-metric-drop");
    return set;
  }
};

}  // namespace omf
