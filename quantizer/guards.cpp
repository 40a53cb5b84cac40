#include "quantizer/guards.h"

#include "calibration/statistics/range_rules.h"
#include "quantizer/epsilons.h"
#include "quantizer/layer_noise.h"

namespace omf {

std::optional<std::string> input_float_reason(const Graph& graph, const Node& layer, const std::string& input,
                                              const Statistics& statistics, const QuantPlan& plan, bool is_harmless) {
  // Noise that is only 6 dB below the signal. Smaller losses are weighed by measurement.
  constexpr double kMostNoise = 0.25;
  const auto found = statistics.find(input);
  if (found == statistics.end()) return "its input is constant or empty";
  const TensorStats& stats = found->second;
  const TensorPlan* quantized = plan.find_tensor(input);
  if (quantized == nullptr) return "its input is not finite on the samples";
  if (stats.range().width() == 0) return "its input is zero on every sample";
  if (is_harmless) return std::nullopt;

  const bool is_known_per_channel = std::ssize(stats.low) == graph.geometry(layer).in_channels;
  if (is_known_per_channel && LayerNoise(graph, layer, stats).over_signal(step_for(quantized->range)) > kMostNoise) {
    return "its input mixes ranges that are too far apart for one scale";
  }
  return std::nullopt;
}

void keep_epsilons_in_float(const Graph& graph, QuantPlan& plan) {
  const EpsilonPaths paths = find_epsilon_paths(graph);
  for (const auto& [name, reason] : paths.float_layers) {
    LayerPlan& layer = plan.layers.at(name);
    if (layer.is_integer()) layer = LayerPlan::in_float(reason);
  }
  for (const std::string& name : paths.float_tensors) {
    if (plan.tensors.contains(name)) plan.tensors.at(name).quantized_by_producer = false;
  }
}

}  // namespace omf
