// QuantizeLinear and DequantizeLinear are lowered to plain arithmetic, which is always right. Where they form a pair,
// or give weights, that is noted as well, so that the model's own scales reach the integer kernels.

#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

/// A scale or a zero point as floats that broadcast against the data.
ValueId parameter(Builder& b, const SourceNode& node, size_t input) {
  const int64_t axis = node.integer("axis", 1);
  if (!node.has(input)) return b.scalar(0);
  const ValueId values = b.cast(node[input], DType::kFloat32);
  if (b.type(values).elements() == 1) return b.reshape(values, {});
  const int64_t rank = b.rank(node[0]);
  Shape shape(rank - resolve_axis(axis, rank), 1);
  shape[0] = b.shape(node[0])[resolve_axis(axis, rank)];
  return b.reshape(values, shape);
}

/// Activations are stored as uint8, so an int8 zero point moves up by 128.
std::optional<Encoding> per_tensor_encoding(const Builder& b, ValueId scale, ValueId zero, DType stored) {
  const auto step = b.scalar_value(scale);
  const auto offset = b.scalar_value(zero);
  if (!step || !offset || !std::isnormal(*step) || *step < 0) return std::nullopt;
  return Encoding::uint8(*step, static_cast<int32_t>(*offset) + (stored == DType::kInt8 ? 128 : 0));
}

ValueId quantize(ImportBuilder& b, const SourceNode& node) {
  node.expect("block_size", 0);
  node.expect("precision", 0);
  node.ignore("saturate");  // It concerns 8-bit floats.
  const int64_t requested = node.integer("output_dtype", 0);
  const DType dtype = node.has(2) ? b.type(node[2]).dtype : requested != 0 ? dtype_from_onnx(requested) : DType::kUint8;
  if (dtype != DType::kInt8 && dtype != DType::kUint8) unsupported("only int8 and uint8 results are supported");
  const ValueId x = b.cast(node[0], DType::kFloat32);
  const ValueId scale = parameter(b, node, 1);
  const ValueId zero = parameter(b, node, 2);
  const ValueId steps = b.unary(UnaryKind::kRound, b.binary(BinaryKind::kDiv, x, scale));
  const ValueId result = b.cast(b.binary(BinaryKind::kAdd, steps, zero), dtype);  // Cast saturates.
  if (const auto encoding = per_tensor_encoding(b, scale, zero, dtype)) b.quantized[result] = {x, *encoding};
  return result;
}

ValueId dequantize(ImportBuilder& b, const SourceNode& node) {
  node.expect("block_size", 0);
  node.expect("output_dtype", 0);
  const ValueId scale = parameter(b, node, 1);
  const ValueId zero = parameter(b, node, 2);
  const auto pair = b.quantized.find(node[0]);
  if (b.graph().constant(node[0]) == nullptr && pair != b.quantized.end() &&
      per_tensor_encoding(b, scale, zero, b.type(node[0]).dtype) == pair->second.encoding) {
    return b.add(Convert{}, {b.add(Convert{}, {pair->second.source}, pair->second.encoding)});
  }
  const ValueId result =
      b.binary(BinaryKind::kMul, b.binary(BinaryKind::kSub, b.cast(node[0], DType::kFloat32), zero), scale);
  if (b.graph().constant(result) != nullptr) {
    const std::vector<float> scales = b.graph().constant(scale)->to_floats();
    if (std::ranges::all_of(scales, [](float step) { return std::isnormal(step) && step > 0; }))
      b.weight_scales[result] = scales;
  }
  return result;
}

}  // namespace

ImportRules quantization_rules() {
  return {
      {"DequantizeLinear", 3, dequantize, "Per tensor or per axis, not blocked"},
      {"QuantizeLinear", 3, quantize, "To int8 or uint8, per tensor or per axis, not blocked"},
  };
}

}  // namespace omf
