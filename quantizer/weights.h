#pragma once

#include "optimizer/graph.h"

namespace omf {

/// The highest level at this many bits: weights run from minus it to plus it.
constexpr float top_level(int bits) { return static_cast<float>((1 << (bits - 1)) - 1); }

/// One symmetric scale per output channel. A scale is widened where the bias would otherwise overflow 32 bits, given
/// the scale of the layer's input; pass 0 if the input is float.
std::vector<float> weight_scales(const Tensor& weights, const Tensor& bias, float input_scale, int bits,
                                 bool per_tensor = false);

/// What one scale for all channels costs: rounding noise over signal, averaged over the channels that have any.
double per_tensor_noise(const Tensor& weights);

/// Rounds each weight to its nearest level, or to FP16 at 16 bits. Weights that the format cannot hold stay as they
/// are.
Tensor round_weights(const Tensor& weights, const Tensor& bias, float input_scale, int bits, bool per_tensor = false);

/// Stores at 8 or 16 bits the weights of every layer that no pattern in `spared` matches. Activations stay float.
void compress_layers(Graph& graph, int bits, const std::vector<std::string>& spared);
/// The same for large tables that are looked up by row, such as embeddings.
void compress_tables(Graph& graph, int bits, const std::vector<std::string>& spared);

}  // namespace omf
