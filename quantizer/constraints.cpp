#include "quantizer/constraints.h"

#include <algorithm>

#include "optimizer/placement.h"
#include "quantizer/weights.h"

namespace omf {

bool Constraints::rule_out_int8(const Node& layer) const {
  const auto matches = [&](const std::string& pattern) { return matches_node(pattern, layer); };
  return !soc.allows_int8(layer) || std::ranges::any_of(keep_float, matches);
}

std::optional<std::string> Constraints::float_reason(const Graph& graph, const Node& layer) const {
  for (const std::string& pattern : keep_float) {
    if (matches_node(pattern, layer)) return "--keep-float " + pattern;
  }
  if (float_layers.contains(layer.name)) return float_layers.at(layer.name);
  return target_float_reason(graph, layer, soc);
}

std::optional<std::string> target_float_reason(const Graph& graph, const Node& layer, const Soc& soc) {
  // 13 dB below the signal. Unlike the noise of an input, this error is the same on every sample and never averages
  // out.
  constexpr double kMostWeightNoise = 0.05;
  if (!soc.allows_int8(layer)) return cat(soc.name, " has no INT8 ", name_of(layer.op));
  const Tensor& weights = *graph.constant(layer.inputs[Layer::kWeights]);
  if (soc.needs_per_tensor_weights(layer) && per_tensor_noise(weights) > kMostWeightNoise) {
    return cat("its channels are too far apart for the one weight scale that ", soc.name, " allows");
  }
  return std::nullopt;
}

}  // namespace omf
