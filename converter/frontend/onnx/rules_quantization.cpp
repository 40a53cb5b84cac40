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

QuantParameters quant_parameters(Builder& b, const SourceNode& node) {
  node.expect("block_size", 0);
  return {.scale = parameter(b, node, 1), .zero_point = parameter(b, node, 2)};
}

DType level_type(const Builder& b, const SourceNode& node) {
  const int64_t requested = node.integer("output_dtype", 0);
  if (node.has(2)) return b.type(node[2]).dtype;  // That of the zero point.
  return requested != 0 ? dtype_from_onnx(requested) : DType::kUint8;
}

ValueId quantize(ImportBuilder& b, const SourceNode& node) {
  node.expect("precision", 0);
  node.ignore("saturate");  // It concerns 8-bit floats.
  const DType dtype = level_type(b, node);
  if (dtype != DType::kInt8 && dtype != DType::kUint8) unsupported("only int8 and uint8 results are supported");
  const ValueId x = b.cast(node[0], DType::kFloat32);
  return b.quantize(x, quant_parameters(b, node), dtype);
}

ValueId dequantize(ImportBuilder& b, const SourceNode& node) {
  node.expect("output_dtype", 0);
  return b.dequantize(node[0], quant_parameters(b, node));
}

}  // namespace

ImportRules quantization_rules() {
  return {
      {"DequantizeLinear", 3, dequantize, "Per tensor or per axis, not blocked"},
      {"QuantizeLinear", 3, quantize, "To int8 or uint8, per tensor or per axis, not blocked"},
  };
}

}  // namespace omf
