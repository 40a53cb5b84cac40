#pragma once

#include <optional>
#include <string>

#include "quantizer/plan.h"

namespace omf {

/// Why no 8-bit scale can serve the input of a layer, if none can. It needs no run of the model, so it holds under
/// every calibration method. `statistics` are those of `graph`, `plan` has its ranges, and `input` is the name of that
/// input. Statistics count every channel alike, also those that the model hardly uses, so a caller that knows the
/// rounding to be harmless says so.
std::optional<std::string> input_float_reason(const Graph& graph, const Node& layer, const std::string& input,
                                              const Statistics& statistics, const QuantPlan& plan, bool is_harmless);

/// Keeps in float the layers and tensors through which an epsilon reaches a logarithm, a root or a division; see
/// epsilons.h.
void keep_epsilons_in_float(const Graph& graph, QuantPlan& plan);

}  // namespace omf
