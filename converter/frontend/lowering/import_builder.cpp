#include "converter/frontend/lowering/import_builder.h"

#include <cmath>
#include <deque>
#include <span>

namespace omf {
namespace {

bool is_valid_scale(float scale) { return std::isnormal(scale) && scale > 0; }

/// The levels of one channel, unless `scale` does not give exactly its weights or they span more than 8 bits.
std::optional<std::vector<int32_t>> channel_levels(std::span<const float> weights, float scale) {
  std::vector<int32_t> levels;
  for (const float weight : weights) {
    levels.push_back(round_saturate(weight / scale, -UINT8_MAX, UINT8_MAX));
    if (static_cast<float>(levels.back()) * scale != weight) return std::nullopt;
  }
  const auto [lowest, highest] = std::ranges::minmax(levels);
  if (highest - lowest > UINT8_MAX) return std::nullopt;
  return levels;
}

}  // namespace

ValueId ImportBuilder::placeholder(const TensorType& type) {
  type.validate();
  return graph_.add_value({.type = type});
}

std::optional<Encoding> ImportBuilder::per_tensor_encoding(const QuantParameters& parameters, DType level_type) const {
  const std::optional<float> scale = scalar_value(parameters.scale);
  const std::optional<float> zero_point = scalar_value(parameters.zero_point);
  const bool has_8_bits = level_type == DType::kInt8 || level_type == DType::kUint8;
  if (!has_8_bits || !scale || !zero_point || !is_valid_scale(*scale)) return std::nullopt;
  // Activations are stored as uint8, so the levels of an int8 tensor move up.
  const int32_t shift = level_type == DType::kInt8 ? -INT8_MIN : 0;
  return Encoding::uint8(*scale, static_cast<int32_t>(*zero_point) + shift);
}

ValueId ImportBuilder::quantize(ValueId x, const QuantParameters& parameters, const LevelRange& range) {
  const ValueId steps = unary(UnaryKind::kRound, binary(BinaryKind::kDiv, x, parameters.scale));
  const ValueId saturated = unary(UnaryKind::kClip, binary(BinaryKind::kAdd, steps, parameters.zero_point),
                                  static_cast<float>(range.lowest), static_cast<float>(range.highest));
  const ValueId levels = to_integers(saturated, range.dtype);
  if (const auto encoding = per_tensor_encoding(parameters, range.dtype)) {
    quantized_[levels] = {.source = x, .encoding = *encoding, .parameters = parameters};
  }
  return levels;
}

std::optional<QuantParameters> ImportBuilder::parameters_of(ValueId levels) const {
  return quantized_.contains(levels) ? std::optional(quantized_.at(levels).parameters) : std::nullopt;
}

ValueId ImportBuilder::to_integers(ValueId whole_numbers, DType dtype) {
  const ValueId integers = cast(whole_numbers, dtype);
  whole_numbers_[integers] = whole_numbers;
  return integers;
}

ValueId ImportBuilder::to_float(ValueId x) {
  return whole_numbers_.contains(x) ? whole_numbers_.at(x) : cast(x, DType::kFloat32);
}

ValueId ImportBuilder::dequantize(ValueId levels, const QuantParameters& parameters) {
  if (graph().constant(levels) == nullptr && quantized_.contains(levels)) {
    const Rounding& rounding = quantized_.at(levels);
    if (per_tensor_encoding(parameters, type(levels).dtype) == rounding.encoding) {
      return add(Convert{}, {add(Convert{}, {rounding.source}, rounding.encoding)});
    }
  }
  // A Cast of large weights would not be folded, as it grows them. But a layer makes them integers again.
  const Tensor* known = graph().constant(levels);
  const ValueId floats =
      known != nullptr ? constant(Tensor::of_floats(known->shape(), known->to_floats())) : to_float(levels);
  const ValueId steps = binary(BinaryKind::kSub, floats, parameters.zero_point);
  const ValueId result = binary(BinaryKind::kMul, steps, parameters.scale);
  if (graph().constant(result) != nullptr) {
    const std::vector<float> scales = graph().constant(parameters.scale)->to_floats();
    if (std::ranges::all_of(scales, is_valid_scale)) weight_scales_[result] = scales;
  } else if (const auto encoding = per_tensor_encoding(parameters, type(levels).dtype)) {
    dequantized_[result] = {.source = levels, .encoding = *encoding, .parameters = parameters};
  }
  return result;
}

void ImportBuilder::pass_scales(ValueId source, ValueId rearranged) {
  if (weight_scales_.contains(source)) weight_scales_[rearranged] = weight_scales_.at(source);
  if (packed_weights_.contains(source)) packed_weights_[rearranged] = packed_weights_.at(source);
}

ValueId ImportBuilder::transpose_weights(ValueId weights, const Shape& order) {
  const std::pair key(weights, order);
  if (transposed_weights_.contains(key)) return transposed_weights_.at(key);
  const Tensor* known = graph().constant(weights);
  const bool is_shared = known != nullptr && shared_weights_ != nullptr && shared_weights_->holds(*known);
  const ValueId result = is_shared ? constant(shared_weights_->transposed(*known, order)) : transpose(weights, order);
  pass_scales(weights, result);
  return transposed_weights_[key] = result;
}

RestoredWeights ImportBuilder::restore_integers(ValueId weights) {
  RestoredWeights unchanged{.stored = weights};
  const Tensor* known = graph().constant(weights);
  if (known == nullptr || known->elements() == 0) return unchanged;
  if (packed_weights_.contains(weights)) {
    const Tensor& packed = packed_weights_.at(weights);
    const bool is_same = packed.shape() == known->shape() && packed.to_floats() == known->to_floats();
    return {.stored = is_same ? constant(packed) : weights};
  }
  if (!weight_scales_.contains(weights)) return unchanged;
  const std::vector<float>& scales = weight_scales_.at(weights);
  const int64_t channels = shape(weights).front();
  if (scales.size() != 1 && std::ssize(scales) != channels) return unchanged;

  const TensorType type{.dtype = DType::kFloat32, .shape = shape(weights), .encoding = Encoding::int8(scales)};
  const int64_t depth = product(type.shape, 1);
  const std::vector<float> values = known->to_floats();
  std::vector<int8_t> stored;
  std::vector<float> offsets;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float scale = type.encoding.scale(channel);
    const auto levels = channel_levels(std::span(values).subspan(channel * depth, depth), scale);
    if (!levels) return unchanged;
    const auto [lowest, highest] = std::ranges::minmax(*levels);
    const int32_t offset = std::max(highest - INT8_MAX, 0) + std::min(lowest - INT8_MIN, 0);
    for (const int32_t level : *levels) stored.push_back(static_cast<int8_t>(level - offset));
    offsets.push_back(static_cast<float>(offset) * scale);
  }
  if (std::ranges::count(offsets, 0.0F) == channels) offsets.clear();
  has_integer_weights_ = true;
  return {.stored = constant(Tensor::copy_of(type, stored.data())), .offsets = offsets};
}

const RowCounts& ImportBuilder::follow_counts() {
  row_counts_.follow(graph_);
  return row_counts_;
}

std::optional<CountedAxis> ImportBuilder::counted_axis(ValueId x) {
  const std::optional<CountedAxis> counted = follow_counts().find(x);
  if (!counted) return std::nullopt;
  // Whatever computes with a count has asked for it here.
  const LinearForm form = linear_form(*this, counted->count);
  const bool is_one_element = form.constant == 0 && form.factors.size() == 1 && form.factors.begin()->second == 1;
  if (is_one_element) capacities_.emplace(form.factors.begin()->first, shape(x)[counted->axis]);
  return counted;
}

std::optional<int64_t> ImportBuilder::capacity_of(const Element& count) const {
  return capacities_.contains(count) ? std::optional(capacities_.at(count)) : std::nullopt;
}

ValueId ImportBuilder::recounted(ValueId x, const std::optional<CountedAxis>& counted) {
  Node copy = label_;
  copy.op = Broadcast{{shape(x)}};
  copy.inputs = {x};
  copy.outputs = {graph_.add_value({.type = type(x).decoded()})};
  append(copy);
  row_counts_.declare(graph_, counted);
  return copy.output();
}

ValueId ImportBuilder::with_count(ValueId x, const CountedAxis& counted) {
  if (counted_axis(x)) unsupported("the lengths of two axes of one tensor would depend on the data");
  const LinearForm count = linear_form(*this, counted.count);
  return count.is_constant() ? slice(x, counted.axis, 0, count.constant) : recounted(x, counted);
}

ValueId ImportBuilder::at_capacity(ValueId x) { return counted_axis(x) ? recounted(x, std::nullopt) : x; }

void ImportBuilder::finish() {
  // In a float model, a lone Dequantize is just how pixels are scaled, and must not make the model count as quantized.
  if (!has_integer_weights_) return;
  std::deque<Node> nodes;
  // Computes the result of `last` anew, by way of a quantized tensor. The arithmetic before it is then dead.
  const auto replace = [&](Node last, const Rounding& rounding, const Op& into_levels, const Op& out_of_levels) {
    const TensorType quantized{.dtype = DType::kFloat32, .shape = shape(last.output()), .encoding = rounding.encoding};
    Node first = last;
    first.op = into_levels;
    first.inputs = {rounding.source};
    first.outputs = {graph_.add_value({.type = quantized})};
    last.op = out_of_levels;
    last.inputs = first.outputs;
    nodes.push_back(std::move(first));
    nodes.push_back(std::move(last));
  };
  for (const Node& node : graph_.nodes) {
    const ValueId result = node.output();
    if (quantized_.contains(result)) {
      replace(node, quantized_.at(result), Convert{}, Reinterpret{.to = type(result).dtype});
    } else if (dequantized_.contains(result)) {
      replace(node, dequantized_.at(result), Reinterpret{.to = DType::kFloat32}, Convert{});
    } else {
      nodes.push_back(node);
    }
  }
  graph_.nodes = std::move(nodes);
}

}  // namespace omf
