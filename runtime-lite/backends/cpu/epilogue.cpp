#include "runtime-lite/backends/cpu/epilogue.h"

#include <cmath>
#include <numeric>

#include "runtime-lite/backends/cpu/codec.h"

namespace omf {
namespace {

constexpr int64_t kSlackLanes = kSlackBytes / sizeof(float);

template <class T>
bool all_equal(const T* values, int64_t count, T wanted) {
  return std::count(values, values + count, wanted) == count;
}

/// The furthest from 0 that any input can take one channel's sum.
double largest_sum(const int8_t* weights, int64_t depth, int32_t bias, int32_t input_zero) {
  int64_t total = 0;
  int64_t magnitudes = 0;
  constexpr int64_t kChunk = 1 << 16;  // Sums this short fit 32 bits, which vectorizes well.
  for (int64_t first = 0; first < depth; first += kChunk) {
    const int8_t* end = weights + std::min(depth, first + kChunk);
    total += std::accumulate(weights + first, end, 0);
    magnitudes +=
        std::accumulate(weights + first, end, 0, [](int sum, int8_t weight) { return sum + std::abs(weight); });
  }
  // Every input is within half the range of its middle.
  constexpr double kMiddle = UINT8_MAX / 2.0;
  return std::fabs(bias + static_cast<double>(total) * (kMiddle - input_zero)) +
         static_cast<double>(magnitudes) * kMiddle;
}

}  // namespace

EpiloguePlan::EpiloguePlan(int64_t channels)
    : stride_(channels + kSlackLanes), values_(std::make_shared<std::vector<float>>(kArrayCount * stride_)) {
  const auto filled = [&](Array which, float value) {
    std::fill_n(array(which), channels, value);
    return array(which);
  };
  epilogue_.scale = filled(kScale, 1);
  epilogue_.residual_scale = filled(kResidualScale, 1);
  epilogue_.lowest = filled(kLowest, -kInfinity);
  epilogue_.highest = filled(kHighest, kInfinity);
  epilogue_.gain = filled(kGain, 1);
  epilogue_.shift = filled(kShift, 0);
  epilogue_.shortcut = simd::Shortcut::kClampFloats;
}

// It goes through all the weights, which a program with ranges should not do again at each length.
EpiloguePlan::EpiloguePlan(const Layer& layer, const KernelSetup& setup)
    : EpiloguePlan(setup.weights.once(setup.operation.outputs[0],
                                      [&] { return EpiloguePlan(layer, setup, setup.result().channels()); })) {}

EpiloguePlan::EpiloguePlan(const Layer& layer, const KernelSetup& setup, int64_t channels) : EpiloguePlan(channels) {
  const auto load = [&](Layer::Operand operand, Array which) {
    if (setup.has(operand)) std::copy_n(setup.constant(operand).to_floats().begin(), channels, array(which));
  };
  std::fill_n(array(kSlope), channels, layer.activation.alpha);
  load(Layer::kSlope, kSlope);
  load(Layer::kGain, kGain);
  load(Layer::kShift, kShift);
  if (setup.has(Layer::kSlope) || layer.activation.kind == UnaryKind::kLeakyRelu) epilogue_.slope = array(kSlope);

  const Codec input(setup.input(Layer::kInput), setup.simd);
  const Codec residual(setup.has(Layer::kResidual) ? setup.input(Layer::kResidual) : TensorType{}, setup.simd);
  const Codec result(setup.result(), setup.simd);
  const Activation& activation = layer.activation;
  const bool clips = activation.kind == UnaryKind::kClip;
  epilogue_.activation = activation;
  epilogue_.unary = setup.simd.unary;
  epilogue_.quantized_residual = residual.quantized();
  epilogue_.residual_zero = residual.zero();
  epilogue_.quantized_result = result.quantized();
  epilogue_.result_zero = result.zero();
  epilogue_.linear = (clips || activation.is_identity()) && !setup.has(Layer::kShift) &&
                     std::all_of(array(kGain), array(kGain) + channels, [](float gain) { return gain > 0; });

  const float floor = result.quantized() ? static_cast<float>(-result.zero()) : -kInfinity;
  const float ceiling =
      result.quantized() ? static_cast<float>(setup.result().encoding.top_level() - result.zero()) : kInfinity;
  const Encoding& weights = setup.constant(Layer::kWeights).type().encoding;
  for (int64_t c = 0; c < channels; ++c) {
    const float gain = array(kGain)[c] /= result.scale();
    const float folded = epilogue_.linear ? gain : 1;
    array(kShift)[c] /= result.scale();
    array(kScale)[c] = (input.quantized() ? input.scale() * weights.scale(c) : 1) * folded;
    array(kResidualScale)[c] = residual.scale() * folded;
    const bool bounded = epilogue_.linear && clips;
    array(kLowest)[c] = bounded ? std::min(ceiling, std::max(floor, activation.alpha * gain)) : floor;
    array(kHighest)[c] = bounded ? std::min(ceiling, std::max(floor, activation.beta * gain)) : ceiling;
  }
  if (result.quantized()) quantize_bounds(channels);
  epilogue_.bounded = input.quantized() && result.quantized() && stays_within_most_steps(setup);
  epilogue_.shortcut = input.quantized() ? integer_shortcut(setup) : float_shortcut(setup);
}

void EpiloguePlan::quantize_bounds(int64_t channels) {
  const int64_t stride = channels + kSlackBytes;
  levels_ = std::make_shared<std::vector<uint8_t>>(2 * stride);
  const auto quantized = [&](Array which, uint8_t* levels) {
    std::transform(array(which), array(which) + channels, levels,
                   [&](float bound) { return static_cast<uint8_t>(std::lrint(bound) + epilogue_.result_zero); });
    return levels;
  };
  epilogue_.lowest_level = quantized(kLowest, levels_->data());
  epilogue_.highest_level = quantized(kHighest, levels_->data() + stride);
}

simd::Shortcut EpiloguePlan::float_shortcut(const KernelSetup& setup) const {
  const bool unscaled = all_equal(array(kScale), setup.result().channels(), 1.0F);
  const bool all_float = !epilogue_.quantized_result && !epilogue_.quantized_residual;
  if (!unscaled || !all_float) return simd::Shortcut::kNone;
  if (epilogue_.linear) return simd::Shortcut::kClampFloats;
  return setup.has(Layer::kResidual) ? simd::Shortcut::kNone : activation_shortcut();
}

simd::Shortcut EpiloguePlan::activation_shortcut() const {
  if (epilogue_.activation.kind == UnaryKind::kHardSwish) return simd::Shortcut::kHardSwish;
  return epilogue_.slope != nullptr ? simd::Shortcut::kLeakyRelu : simd::Shortcut::kNone;
}

bool EpiloguePlan::stays_within_most_steps(const KernelSetup& setup) const {
  const Tensor& weights = setup.constant(Layer::kWeights);
  const int64_t channels = weights.shape()[0];
  const int64_t depth = weights.elements() / channels;
  const auto* bias = setup.constant(Layer::kBias).data<int32_t>();
  const int32_t input_zero = setup.input(Layer::kInput).encoding.zero_point;
  for (int64_t c = 0; c < channels; ++c) {
    const auto size = [&](Array which) { return std::fabs(double{array(which)[c]}); };
    double steps = largest_sum(weights.data<int8_t>() + c * depth, depth, bias[c], input_zero) * size(kScale);
    if (setup.has(Layer::kResidual)) steps += UINT8_MAX * size(kResidualScale);
    // No activation that has a shortcut takes a value further from 0 than its slope does, or 1.
    if (!epilogue_.linear) steps = steps * std::max(size(kSlope), 1.0) * size(kGain) + size(kShift);
    if (!(steps <= simd::kMostSteps)) return false;  // NaN fails too.
  }
  return true;
}

simd::Shortcut EpiloguePlan::integer_shortcut(const KernelSetup& setup) const {
  using simd::Shortcut;
  const int64_t channels = setup.result().channels();
  if (!epilogue_.quantized_result) return Shortcut::kNone;
  if (setup.has(Layer::kResidual)) {
    return epilogue_.linear && epilogue_.quantized_residual ? Shortcut::kResidual : Shortcut::kNone;
  }
  if (epilogue_.linear) {
    const bool only_saturates = epilogue_.result_zero == 0 && all_equal<uint8_t>(epilogue_.lowest_level, channels, 0) &&
                                all_equal<uint8_t>(epilogue_.highest_level, channels, UINT8_MAX);
    return only_saturates ? Shortcut::kScale : Shortcut::kRequantize;
  }
  return activation_shortcut();
}

std::vector<int32_t> initial_sums(const Tensor& bias, int32_t input_zero, const std::vector<int32_t>& weight_sums) {
  const bool integer = bias.type().encoding.is_accumulator();
  const Tensor values = integer ? bias : bias.decoded();
  std::vector<int32_t> sums(bias.elements() + kSlackLanes);
  std::memcpy(sums.data(), values.data<void>(), values.bytes().size());
  for (int64_t c = 0; integer && c < bias.elements(); ++c) {
    // Wraps around like the vector sums, whose final value is what has to fit.
    sums[c] = static_cast<int32_t>(sums[c] - int64_t{input_zero} * weight_sums[c]);
  }
  return sums;
}

}  // namespace omf
