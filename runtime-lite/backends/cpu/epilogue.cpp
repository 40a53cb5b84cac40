#include "runtime-lite/backends/cpu/epilogue.h"

#include "runtime-lite/backends/cpu/codec.h"

namespace omf {
namespace {

constexpr int64_t kSlackLanes = kSlackBytes / sizeof(float);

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
}

EpiloguePlan::EpiloguePlan(const Layer& layer, const KernelSetup& setup) : EpiloguePlan(setup.result().channels()) {
  const int64_t channels = setup.result().channels();
  const auto load = [&](Layer::Operand operand, Array which) {
    if (setup.has(operand)) std::copy_n(setup.constant(operand).to_floats().begin(), channels, array(which));
  };
  load(Layer::kSlope, kSlope);
  load(Layer::kGain, kGain);
  load(Layer::kShift, kShift);
  if (setup.has(Layer::kSlope)) epilogue_.slope = array(kSlope);

  const Codec input(setup.input(Layer::kInput), setup.simd);
  const Codec residual(setup.has(Layer::kResidual) ? setup.input(Layer::kResidual) : TensorType{}, setup.simd);
  const Codec result(setup.result(), setup.simd);
  const Activation& activation = layer.activation;
  const bool clips = activation.kind == UnaryKind::kClip;
  epilogue_.activation = activation;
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
