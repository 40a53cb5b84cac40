#pragma once

#include <functional>

#include "quantizer/packing/packing.h"

namespace omf {

/// By how many bytes a model with this packing is too large: zero or less if it fits.
using ExcessBytes = std::function<int64_t(const Packing&)>;

/// Gives `candidates` coarser formats, first where that loses the least per byte, until nothing is in excess or all are
/// at their coarsest. Then fits them. A candidate that the packing does not name counts as having a byte per weight.
/// Without samples, the largest go first.
void pack_to_fit(const Graph& graph, Packing& packing, const std::vector<PackableWeights>& candidates,
                 const ExcessBytes& excess_bytes, const FittingSamples& samples, const Workers& workers);

}  // namespace omf
