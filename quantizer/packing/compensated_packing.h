#pragma once

#include "quantizer/compression_plan.h"
#include "quantizer/lockstep_run.h"

namespace omf {

/// Packs the weights of the dense layer that `run` has come to, so that its sums change as little as possible on the
/// inputs that it gets there. Weights are rounded one input at a time, and each error is made up for in the weights
/// that are still to come, as far as their inputs are correlated. This is GPTQ, with the groups fixed beforehand.
Tensor pack_with_compensation(const Graph& graph, const Node& layer, PackedFormat format, const LockstepRun& run,
                              const Workers& workers);

}  // namespace omf
