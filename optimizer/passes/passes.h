#pragma once

#include <functional>

#include "optimizer/graph.h"

/// Each pass keeps the graph's results, up to float rounding, and returns whether it changed anything.
namespace omf::passes {

/// Folds constants, drops identities, and gives equivalent spellings one form.
bool simplify(Graph& graph);
/// The same, and turns transposes that move no data into reshapes. Until layout is done they show where channels are.
bool simplify_after_layout(Graph& graph);
/// Computes once what several nodes compute alike.
bool merge_duplicates(Graph& graph);
/// Recognizes activation functions that are spelled out in smaller operators.
bool fuse_activations(Graph& graph);
/// Recognizes a spelled-out layer normalization.
bool fuse_normalization(Graph& graph);
/// Moves a per-channel gain and shift into the normalization in front of them.
bool fuse_normalization_affine(Graph& graph);
/// Turns reshapes and transposes that only rearrange channels into one Gather.
bool fuse_shuffles(Graph& graph);
/// Moves transposes toward the outputs, where those around spatial operators cancel.
bool sink_transposes(Graph& graph);
/// Moves padding, BatchNorm and other per-channel arithmetic, residual sums and activations into layers.
bool fuse_layers(Graph& graph);
/// Recognizes scaled dot-product attention with its mask, however it is spelled.
bool fuse_attention(Graph& graph);
/// Moves Converts into their neighbours, which puts layers on the integer kernels and keeps tensors quantized between.
bool fuse_quantization(Graph& graph);
/// The same, leaving on the float kernels the layers that `stays_float` picks.
bool fuse_quantization_except(Graph& graph, const std::function<bool(const Node&)>& stays_float);

}  // namespace omf::passes
