#pragma once

#include <optional>
#include <string>

#include "quantizer/plan.h"

namespace omf {

/// Why no 8-bit scale can serve the input of a layer, if none can. It needs no run of the model, so it holds under
/// every calibration method. `statistics` are those of `graph`, `plan` has its ranges, and `input` is the name of that
/// input.
std::optional<std::string> input_float_reason(const Graph& graph, const Node& layer, const std::string& input,
                                              const Statistics& statistics, const QuantPlan& plan);

}  // namespace omf
