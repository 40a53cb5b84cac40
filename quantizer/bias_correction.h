#pragma once

#include "quantizer/plan.h"
#include "quantizer/sample_uses.h"

namespace omf {

/// Rounding errors do not quite cancel, so the sums of a quantized layer drift from those of the float one. This shifts
/// each layer's bias until they have the same mean per channel. It goes through the quantized graph in order, so each
/// layer also takes out what is left of the drift before it. `graph` is the equalized float graph.
void correct_biases(const Graph& graph, QuantPlan& plan, const FittingSamples& samples, const Workers& workers);

}  // namespace omf
