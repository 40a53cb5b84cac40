#include "quantizer/layer_noise.h"

#include "quantizer/plan.h"
#include "quantizer/weights.h"

namespace omf {

LayerNoise::LayerNoise(const Graph& graph, const Node& layer, const TensorStats& input)
    : g_(graph.geometry(layer)),
      input_(input),
      sampled_outputs_(g_.groups > 1 ? g_.out_channels : std::min<int64_t>(g_.out_channels, 64)),
      energy_(sampled_outputs_ * g_.group_inputs()),
      peak_(energy_.size()) {
  const Tensor weights = graph.constant(layer.inputs[Layer::kWeights])->decoded();
  const int64_t inputs = g_.group_inputs();
  for (size_t sample = 0; sample < sampled_outputs_; ++sample) {
    const float* weight = weights.data<float>() + sample * g_.out_channels / sampled_outputs_ * g_.depth();
    for (int64_t tap = 0; tap < g_.taps(); ++tap) {
      for (size_t at = sample * inputs; at < (sample + 1) * inputs; ++at, ++weight) {
        energy_[at] += *weight * *weight;
        peak_[at] = std::max(peak_[at], std::fabs(*weight));
      }
    }
  }
}

double LayerNoise::share(std::span<const float> gains, float step) const {
  const int64_t inputs = g_.group_inputs();
  std::vector<double> variances;
  for (size_t c = 0; c < input_.channels(); ++c)
    variances.push_back(input_.low[c] == input_.high[c] ? 0 : input_.variance(c));
  double total = 0;
  int live = 0;
  for (size_t sample = 0; sample < sampled_outputs_; ++sample) {
    const size_t first = sample * g_.out_channels / sampled_outputs_ / g_.group_outputs() * inputs;
    double signal = 0;
    double sensitivity = 0;
    double input_power = 0;
    double peak = 0;
    for (int64_t i = 0; i < inputs; ++i) {
      const double gain = gains.empty() ? 1 : gains[first + i];
      const double variance = variances[first + i];
      const double energy = energy_[sample * inputs + i];
      signal += energy * variance;
      sensitivity += variance > 0 ? energy / (gain * gain) : 0;
      input_power += variance * gain * gain;
      peak = std::max(peak, peak_[sample * inputs + i] / gain);
    }
    if (!(signal > 0)) continue;
    const double weight_step = peak / top_level(kInt8Bits);
    const double noise =
        (sensitivity * step * step + input_power * static_cast<double>(g_.taps()) * weight_step * weight_step) / 12;
    total += std::min(1.0, noise / signal);
    ++live;
  }
  return live == 0 ? 0 : total / live;
}

}  // namespace omf
