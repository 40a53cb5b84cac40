#pragma once

#include <functional>
#include <vector>

#include "optimizer/graph.h"
#include "quantizer/compression_plan.h"
#include "quantizer/sample_uses.h"
#include "support/workers.h"

/// Weights that stay packed in memory, in layers that compute in float and in tables; see docs/compression.md.
namespace omf {

/// One tensor of weights that can be packed. Tied weights, such as a language model's embeddings and its last layer,
/// are one tensor, so that they stay stored once.
struct PackableWeights {
  Tensor values;
  std::vector<size_t> readers;  ///< Positions of nodes, ascending.
};

/// Those that are read by the nodes which `is_allowed` picks, in the order of their first readers.
std::vector<PackableWeights> packable_weights(const Graph& graph, const std::function<bool(const Node&)>& is_allowed);

/// Gives all readers of the weights a format, and clears what was fitted to them.
void set_format(Packing& packing, const Graph& graph, const PackableWeights& weights, PackedFormat format);

/// Rounds the weights that are not rounded yet to their nearest levels. Throws if the packing names a node whose
/// weights cannot be packed.
void round_packing(const Graph& graph, Packing& packing, const Workers& workers);

/// Rounds them all anew, layer by layer, so that each layer's sums change least on the samples. That is only done at 4
/// bits: at 8, the nearest levels leave nothing to gain.
void fit_packing(const Graph& graph, Packing& packing, const FittingSamples& samples, const Workers& workers);

/// Puts the rounded weights into the graph that they were made for, or into the same model at another input shape.
void apply_packing(Graph& graph, const Packing& packing);

}  // namespace omf
