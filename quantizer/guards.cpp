#include "quantizer/guards.h"

#include "calibration/statistics/range_rules.h"
#include "quantizer/layer_noise.h"
#include "quantizer/weights.h"

namespace omf {

Guards::Guards(const Graph& graph, const Statistics& statistics, const QuantPlan& plan, const Soc& soc)
    : graph_(graph), statistics_(statistics), plan_(plan), soc_(soc), names_(tensor_names(graph)) {}

std::optional<std::string> Guards::float_reason(const Node& layer) const {
  if (auto reason = check_input(layer)) return reason;
  return check_weights(layer);
}

std::optional<std::string> Guards::check_input(const Node& layer) const {
  // Noise that is only 6 dB below the signal. Smaller losses are for the recipe to weigh, by measurement.
  constexpr double kMostNoise = 0.25;
  const std::string& name = names_[layer.inputs[Layer::kInput]];
  const auto found = statistics_.find(name);
  if (found == statistics_.end()) return "its input is constant or empty";
  const TensorStats& input = found->second;
  const TensorPlan* quantized = plan_.find_tensor(name);
  if (quantized == nullptr) return "its input is not finite on the samples";
  if (input.range().width() == 0) return "its input is zero on every sample";

  const bool is_known_per_channel = std::ssize(input.low) == graph_.geometry(layer).in_channels;
  if (is_known_per_channel && LayerNoise(graph_, layer, input).over_signal(step_for(quantized->range)) > kMostNoise) {
    return "its input mixes ranges that are too far apart for one scale";
  }
  return std::nullopt;
}

std::optional<std::string> Guards::check_weights(const Node& layer) const {
  // 13 dB below the signal. Unlike the noise of an input, this error is the same on every sample and never averages
  // out.
  constexpr double kMostNoise = 0.05;
  const Tensor& weights = *graph_.constant(layer.inputs[Layer::kWeights]);
  if (soc_.needs_per_tensor_weights(layer) && per_tensor_noise(weights) > kMostNoise) {
    return cat("its channels are too far apart for the one weight scale that ", soc_.name, " allows");
  }
  return std::nullopt;
}

}  // namespace omf
