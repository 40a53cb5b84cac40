#pragma once

#include <string>
#include <vector>

#include "calibration/metrics/output_traits.h"
#include "calibration/tasks/task.h"

namespace omf {

/// The likeliest task for a model's outputs, which Task always accepts as fitting them. `traits` are those of the
/// outputs, and `labels` is the path of --labels; either may be empty.
TaskKind guess_task(const ModelInterface& model, const std::vector<OutputTrait>& traits = {},
                    const std::string& labels = "");

}  // namespace omf
