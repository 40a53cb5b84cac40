#pragma once

#include "quantizer/quantize.h"

namespace omf {

/// The `auto` method: a list of steps, each of which proposes a better plan. See docs/quantization.md.
Quantization run_recipe(const Graph& graph, const SampleSet& samples, const QuantizeOptions& options,
                        const Workers& workers);

}  // namespace omf
