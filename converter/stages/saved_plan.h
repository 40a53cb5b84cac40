#pragma once

#include <optional>

#include "converter/stages/plan.h"

namespace omf {

/// Reads --quant-params, if it is given. A parameter file belongs to the `whole` graph, before any pruning: the
/// refitted weights depend on the samples, and in their last bits on the CPU. Throws if the file was made for another
/// --quant.
std::optional<QuantPlan> read_saved_plan(const ConvertOptions& options, const QuantScheme& scheme, const Graph& whole);

}  // namespace omf
