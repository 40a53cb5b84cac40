#include "optimizer/layer_edit.h"

namespace omf {

LayerEdit::LayerEdit(Builder& builder, const Node& layer)
    : builder_(builder), op_(layer.op), inputs_(layer.inputs), geometry_(builder.graph().geometry(layer)) {
  inputs_.resize(Layer::kOperandCount, kAbsent);
}

void LayerEdit::set(Layer::Operand which, const std::vector<float>& values) {
  const Shape shape = has(which) ? builder_.shape(inputs_[which]) : Shape{geometry_.out_channels};
  inputs_[which] = builder_.constant(Tensor::of_floats(shape, values));
}

void LayerEdit::scale_operand(Layer::Operand which, std::span<const float> factors) {
  if (!has(which)) return;
  std::vector<float> scaled = values(which);
  const size_t per_channel = scaled.size() / factors.size();
  for (size_t channel = 0; channel < factors.size(); ++channel) {
    for (float& value : std::span(scaled).subspan(channel * per_channel, per_channel)) value *= factors[channel];
  }
  set(which, scaled);
}

void LayerEdit::scale_sums(std::span<const float> factors) {
  scale_operand(Layer::kWeights, factors);
  scale_operand(Layer::kBias, factors);
}

void LayerEdit::scale_inputs(std::span<const float> factors) {
  std::vector<float> weights = values(Layer::kWeights);
  const int64_t inputs = geometry_.group_inputs();
  float* weight = weights.data();
  for (int64_t channel = 0; channel < geometry_.out_channels; ++channel) {
    const auto group = factors.subspan(channel / geometry_.group_outputs() * inputs, inputs);
    for (int64_t tap = 0; tap < geometry_.taps(); ++tap) {
      for (const float factor : group) *weight++ *= factor;
    }
  }
  set(Layer::kWeights, weights);
}

void LayerEdit::scale_result(std::span<const float> factors) {
  const bool positive = std::ranges::all_of(factors, [](float factor) { return factor > 0; });
  const bool commutes = activation().is_identity() || (positive && activation().commutes_with_scaling());
  if (commutes && has_float_weights() && !has(Layer::kResidual)) {
    scale_sums(factors);
  } else if (has(Layer::kGain)) {
    scale_operand(Layer::kGain, factors);
  } else {
    set(Layer::kGain, {factors.begin(), factors.end()});
  }
  scale_operand(Layer::kShift, factors);
}

void LayerEdit::shift_result(std::span<const float> offsets) {
  const Layer::Operand which = is_linear() ? Layer::kBias : Layer::kShift;
  std::vector<float> sums = has(which) ? values(which) : std::vector<float>(offsets.size());
  for (size_t channel = 0; channel < sums.size(); ++channel) sums[channel] += offsets[channel];
  set(which, sums);
}

std::optional<std::vector<float>> per_channel_constant(const Graph& graph, ValueId id, const Shape& shape) {
  const Tensor* tensor = graph.constant(id);
  if (tensor == nullptr || !tensor->type().is_real() || shape.empty() || tensor->shape().size() > shape.size())
    return std::nullopt;
  const int64_t count = tensor->elements();
  if (count != tensor->type().channels() || (count != 1 && count != shape.back())) return std::nullopt;
  std::vector<float> values = tensor->to_floats();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return std::nullopt;
  if (count == 1) return std::vector<float>(shape.back(), values.front());
  return values;
}

}  // namespace omf
