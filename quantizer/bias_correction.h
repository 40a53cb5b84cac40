#pragma once

#include "quantizer/plan.h"

namespace omf {

/// Shifts each layer's bias so that its sums have the same mean per channel as in the float graph. It goes through the
/// quantized graph in order, so each layer also takes out what is left of the errors before it.
void correct_biases(const Graph& graph, QuantPlan& plan, const SampleSet& samples, const Workers& workers);

}  // namespace omf
