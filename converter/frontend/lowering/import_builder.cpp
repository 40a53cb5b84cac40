#include "converter/frontend/lowering/import_builder.h"

#include <cmath>
#include <deque>

namespace omf {
namespace {

bool is_valid_scale(float scale) { return std::isnormal(scale) && scale > 0; }

}  // namespace

std::optional<Encoding> ImportBuilder::per_tensor_encoding(const QuantParameters& parameters, DType level_type) const {
  const std::optional<float> scale = scalar_value(parameters.scale);
  const std::optional<float> zero_point = scalar_value(parameters.zero_point);
  const bool has_8_bits = level_type == DType::kInt8 || level_type == DType::kUint8;
  if (!has_8_bits || !scale || !zero_point || !is_valid_scale(*scale)) return std::nullopt;
  // Activations are stored as uint8, so the levels of an int8 tensor move up.
  const int32_t shift = level_type == DType::kInt8 ? -INT8_MIN : 0;
  return Encoding::uint8(*scale, static_cast<int32_t>(*zero_point) + shift);
}

ValueId ImportBuilder::quantize(ValueId x, const QuantParameters& parameters, DType level_type) {
  const ValueId steps = unary(UnaryKind::kRound, binary(BinaryKind::kDiv, x, parameters.scale));
  const ValueId levels = cast(binary(BinaryKind::kAdd, steps, parameters.zero_point), level_type);  // Cast saturates.
  if (const auto encoding = per_tensor_encoding(parameters, level_type)) {
    quantized_[levels] = {.source = x, .encoding = *encoding};
  }
  return levels;
}

ValueId ImportBuilder::dequantize(ValueId levels, const QuantParameters& parameters) {
  if (graph().constant(levels) == nullptr && quantized_.contains(levels)) {
    const Rounding& rounding = quantized_.at(levels);
    if (per_tensor_encoding(parameters, type(levels).dtype) == rounding.encoding) {
      return add(Convert{}, {add(Convert{}, {rounding.source}, rounding.encoding)});
    }
  }
  const ValueId steps = binary(BinaryKind::kSub, cast(levels, DType::kFloat32), parameters.zero_point);
  const ValueId result = binary(BinaryKind::kMul, steps, parameters.scale);
  if (graph().constant(result) != nullptr) {
    const std::vector<float> scales = graph().constant(parameters.scale)->to_floats();
    if (std::ranges::all_of(scales, is_valid_scale)) weight_scales_[result] = scales;
  } else if (const auto encoding = per_tensor_encoding(parameters, type(levels).dtype)) {
    dequantized_[result] = {.source = levels, .encoding = *encoding};
  }
  return result;
}

void ImportBuilder::pass_scales(ValueId source, ValueId rearranged) {
  if (weight_scales_.contains(source)) weight_scales_[rearranged] = weight_scales_.at(source);
}

ValueId ImportBuilder::restore_integers(ValueId weights) {
  if (!weight_scales_.contains(weights)) return weights;
  const std::vector<float>& scales = weight_scales_.at(weights);
  const bool fits_output_channels = scales.size() == 1 || std::ssize(scales) == shape(weights).front();
  if (!fits_output_channels) return weights;

  const TensorType stored{.dtype = DType::kFloat32, .shape = shape(weights), .encoding = Encoding::int8(scales)};
  const int64_t weights_per_channel = product(stored.shape, 1);
  std::vector<int8_t> levels;
  for (const float weight : graph().constant(weights)->to_floats()) {
    const float scale = stored.encoding.scale(std::ssize(levels) / weights_per_channel);
    levels.push_back(static_cast<int8_t>(round_saturate(weight / scale, INT8_MIN, INT8_MAX)));
    if (static_cast<float>(levels.back()) * scale != weight) return weights;
  }
  has_integer_weights_ = true;
  return constant(Tensor::copy_of(stored, levels.data()));
}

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
