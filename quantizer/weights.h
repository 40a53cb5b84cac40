#pragma once

#include <vector>

#include "quantizer/plan.h"

/// Rounding of weights. Output channels are their first axis, and each has a symmetric scale.
namespace omf {

/// All that decides how a tensor of weights is rounded.
struct WeightScheme {
  NumberFormat format;
  bool per_tensor = false;  ///< One scale for all channels.

  // An integer layer holds its bias in units of input step times weight scale, where it has to fit 32 bits.
  Tensor bias;
  float input_step = 0;  ///< 0 if the layer computes in float.
};

WeightScheme weight_scheme(const Graph& graph, const Node& node, const LayerPlan& layer, float input_step);

/// For an integer format, the scale of each output channel. That of a channel with a weight that is not finite is not
/// finite either.
std::vector<float> weight_scales(const Tensor& weights, const WeightScheme& scheme);
bool all_finite(const std::vector<float>& scales);

/// Rounds each weight to the nearest number of the format. Weights that the format cannot hold stay as they are.
Tensor round_weights(const Tensor& weights, const WeightScheme& scheme);

/// What one INT8 scale for all channels costs: rounding noise over signal, averaged over the channels that have any.
double per_tensor_noise(const Tensor& weights);

}  // namespace omf
