#include "quantizer/weights.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "calibration/statistics/range_rules.h"
#include "format/half.h"
#include "optimizer/storage.h"

namespace omf {
namespace {

std::span<const float> channel_of(const Tensor& weights, int64_t channel) {
  const int64_t depth = product(weights.shape(), 1);
  return {weights.data<float>() + channel * depth, static_cast<size_t>(depth)};
}

/// The largest magnitude, which is not finite if any value is not. Without their signs, the bit patterns of floats are
/// ordered like their magnitudes, and a loop over integers vectorizes.
float peak_of(std::span<const float> values) {
  constexpr int32_t kAllButSign = INT32_MAX;
  int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, bit_cast<int32_t>(value) & kAllButSign);
  return bit_cast<float>(largest);
}

bool is_below_half(float peak) { return peak > 0 && peak < kHalfSmallestNormal; }

/// Whether all the weights of some output or input channel are too small for FP16. They may belong to a feature that is
/// as many times too large.
bool has_channel_below_half(const Tensor& weights) {
  std::vector<float> input_peaks(weights.type().channels());
  for (int64_t channel = 0; channel < weights.shape()[0]; ++channel) {
    const std::span<const float> values = channel_of(weights, channel);
    if (is_below_half(peak_of(values))) return true;
    for (size_t index = 0; index < values.size(); ++index) {
      float& peak = input_peaks[index % input_peaks.size()];
      peak = std::max(peak, std::fabs(values[index]));
    }
  }
  return std::ranges::any_of(input_peaks, is_below_half);
}

Tensor rounded_to_half(const Tensor& weights) {
  // Features in their own units meet small layers, which cost little in FP32. In a large layer, such a channel is one
  // that training has let die, as it does many.
  constexpr int64_t kMostWeightsKeptForOneChannel = 1 << 14;
  const float largest = largest_magnitude(weights);
  const bool overflows = largest > kHalfMax;
  const bool underflows = is_below_half(largest) ||
                          (weights.elements() <= kMostWeightsKeptForOneChannel && has_channel_below_half(weights));
  return overflows || underflows ? weights : stored_as_half(weights);
}

void round_channel(std::span<const float> weights, float scale, float top_level, int8_t* __restrict levels) {
  const float inverse = 1 / scale;
  for (size_t i = 0; i < weights.size(); ++i) {
    levels[i] = static_cast<int8_t>(round_saturate(weights[i] * inverse, -top_level, top_level));
  }
}

Tensor rounded_to_integers(const Tensor& weights, const WeightScheme& scheme) {
  const std::vector<float> scales = weight_scales(weights, scheme);
  if (!all_finite(scales)) return weights;
  const TensorType type{.dtype = DType::kFloat32, .shape = weights.shape(), .encoding = Encoding::int8(scales)};
  const auto fill = [&](uint8_t* bytes) {
    for (int64_t channel = 0; channel < std::ssize(scales); ++channel) {
      const std::span<const float> values = channel_of(weights, channel);
      int8_t* levels = reinterpret_cast<int8_t*>(bytes) + channel * std::ssize(values);
      round_channel(values, scales[channel], scheme.format.top_level(), levels);
    }
  };
  return {type, Bytes::create(type.bytes(), fill)};
}

}  // namespace

WeightScheme weight_scheme(const Graph& graph, const Node& node, const LayerPlan& layer, float input_step) {
  return {.format = layer.precision.weights,
          .per_tensor = layer.per_tensor_weights,
          .bias = *graph.constant(node.inputs[Layer::kBias]),
          .input_step = input_step};
}

std::vector<float> weight_scales(const Tensor& weights, const WeightScheme& scheme) {
  // The bias may take this much of the accumulator. The rest of its 31 bits is for the products and bias correction.
  constexpr float kLargestBias = 0x1p29F;
  // Below this a channel counts as dead. Times the step of an input, it is still a normal float.
  constexpr float kSmallestScale = 1e-20F;
  // A dead channel still needs a scale. This share of the largest is fine enough to hold its bias.
  constexpr float kDeadChannelShare = 0x1p-20F;

  std::vector<float> scales(weights.shape()[0]);
  for (int64_t channel = 0; channel < std::ssize(scales); ++channel) {
    scales[channel] = peak_of(channel_of(weights, channel)) / scheme.format.top_level();
  }
  const float dead_channel_scale = std::max(std::ranges::max(scales) * kDeadChannelShare, kSmallestScale);
  for (size_t channel = 0; channel < scales.size(); ++channel) {
    if (scales[channel] < kSmallestScale) scales[channel] = dead_channel_scale;
    if (scheme.input_step == 0) continue;
    const float needed_by_bias = std::fabs(scheme.bias.data<float>()[channel]) / scheme.input_step / kLargestBias;
    scales[channel] = std::max(scales[channel], needed_by_bias);
  }
  if (scheme.per_tensor) std::ranges::fill(scales, peak_of(scales));
  return scales;
}

bool all_finite(const std::vector<float>& scales) {
  return std::ranges::all_of(scales, [](float scale) { return std::isfinite(scale); });
}

Tensor round_weights(const Tensor& weights, const WeightScheme& scheme) {
  const bool is_rounded_already = !weights.type().encoding.plain();
  if (is_rounded_already || scheme.format == NumberFormat::fp32()) return weights;
  if (scheme.format.is_integer()) return rounded_to_integers(weights, scheme);
  ensure(scheme.format == NumberFormat::fp16(), "there are no floats of ", scheme.format.bits, " bits");
  return rounded_to_half(weights);
}

double per_tensor_noise(const Tensor& weights) {
  const double noise_per_weight = rounding_noise(largest_magnitude(weights) / NumberFormat::int8().top_level());
  double total = 0;
  int live_channels = 0;
  for (int64_t channel = 0; channel < weights.shape()[0]; ++channel) {
    const std::span<const float> values = channel_of(weights, channel);
    double energy = 0;
    for (const double weight : values) energy += weight * weight;
    if (!(energy > 0)) continue;
    total += std::min(1.0, static_cast<double>(values.size()) * noise_per_weight / energy);
    ++live_channels;
  }
  return live_channels == 0 ? 0 : total / live_channels;
}

}  // namespace omf
