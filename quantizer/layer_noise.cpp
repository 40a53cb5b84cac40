#include "quantizer/layer_noise.h"

#include <algorithm>
#include <cmath>

#include "calibration/statistics/range_rules.h"
#include "quantizer/precision.h"

namespace omf {

LayerNoise::LayerNoise(const Graph& graph, const Node& layer, const TensorStats& input)
    : input_(input), taps_(graph.geometry(layer).taps()) {
  // Where all output channels read the same inputs, this many of them tell the average.
  constexpr int64_t kOutputsSampled = 64;
  const LayerGeometry geometry = graph.geometry(layer);
  const Tensor weights = graph.constant(layer.inputs[Layer::kWeights])->decoded();
  const int64_t count = geometry.groups > 1 ? geometry.out_channels : std::min(geometry.out_channels, kOutputsSampled);
  outputs_.resize(count);
  for (int64_t index = 0; index < count; ++index) {
    const int64_t channel = index * geometry.out_channels / count;
    OutputChannel& output = outputs_[index];
    output.first_input = channel / geometry.group_outputs() * geometry.group_inputs();
    output.connections.resize(geometry.group_inputs());
    const float* weight = weights.data<float>() + channel * geometry.depth();
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (Connection& connection : output.connections) {
        connection.energy += *weight * *weight;
        connection.peak = std::max(connection.peak, std::fabs(*weight));
        ++weight;
      }
    }
  }
}

double LayerNoise::over_signal(float input_step, std::span<const float> gains) const {
  std::vector<double> variances(input_.channels());
  for (size_t channel = 0; channel < variances.size(); ++channel) {
    if (!input_.is_constant(channel)) variances[channel] = input_.variance(channel);
  }

  double total = 0;
  int live_outputs = 0;
  for (const OutputChannel& output : outputs_) {
    double signal = 0;
    double weight_energy = 0;  // What the input's rounding noise is multiplied by.
    double input_energy = 0;   // What the weights' rounding noise is multiplied by.
    double peak_weight = 0;
    size_t channel = output.first_input;
    for (const Connection& connection : output.connections) {
      const double gain = gains.empty() ? 1 : gains[channel];
      const double variance = variances[channel];
      signal += connection.energy * variance;
      if (variance > 0) weight_energy += connection.energy / (gain * gain);
      input_energy += variance * gain * gain;
      peak_weight = std::max(peak_weight, connection.peak / gain);
      ++channel;
    }
    if (!(signal > 0)) continue;
    const double weight_step = peak_weight / NumberFormat::int8().top_level();
    const double noise = weight_energy * rounding_noise(input_step) +
                         input_energy * static_cast<double>(taps_) * rounding_noise(weight_step);
    total += std::min(1.0, noise / signal);
    ++live_outputs;
  }
  return live_outputs == 0 ? 0 : total / live_outputs;
}

}  // namespace omf
