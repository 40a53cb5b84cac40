// Quantized models in operator form. Each operator is its float counterpart between a Dequantize and a Quantize, which
// is QDQ form, and so reaches the integer kernels the same way. An operand is three inputs: levels, scale, zero point.

#include "converter/frontend/onnx/quant_inputs.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

using N = const SourceNode&;

/// The real values of the operand from input `first` on.
ValueId real_operand(ImportBuilder& b, N node, size_t first, int64_t axis = 1) {
  return b.dequantize(node[first], {.scale = quant_input(b, node, first + 1, node[first], axis),
                                    .zero_point = quant_input(b, node, first + 2, node[first], axis)});
}

/// Quantizes by input `scale` and the zero point after it. Without that, the levels have the type of the first operand.
ValueId quantized_result(ImportBuilder& b, N node, ValueId real, size_t scale) {
  const DType dtype = b.type(node[node.has(scale + 1) ? scale + 1 : 0]).dtype;
  if (dtype != DType::kInt8 && dtype != DType::kUint8) unsupported("only int8 and uint8 results are supported");
  const QuantParameters parameters{.scale = quant_input(b, node, scale, real, -2),
                                   .zero_point = quant_input(b, node, scale + 1, real, -2)};
  return b.quantize(real, parameters, dtype);
}

/// An int32 bias counts in units of the input's scale times that of the weights.
ValueId real_bias(ImportBuilder& b, N node, size_t input) {
  if (!node.has(input)) return kAbsent;
  const Term unit = Term(b, node[1]).reshape({}) * Term(b, node[4]);
  return (Term(b, node[input]).cast(DType::kFloat32) * unit).id();
}

ValueId qlinear_convolution(ImportBuilder& b, N node) {
  const ValueId sums = in_channels_first(b, real_operand(b, node, 0), node.flag("channels_last"), [&](ValueId x) {
    return lower_as(b, node, "Conv", {x, real_operand(b, node, 3, 0), real_bias(b, node, 8)});
  });
  return quantized_result(b, node, sums, 6);
}

ValueId qlinear_matmul(ImportBuilder& b, N node) {
  const ValueId sums = lower_standard(b, "MatMul", {real_operand(b, node, 0, -2), real_operand(b, node, 3, -1)});
  return quantized_result(b, node, sums, 6);
}

ValueId qlinear_gemm(ImportBuilder& b, N node) {
  const int64_t output_axis = node.flag("transB") ? 0 : 1;
  const float alpha = node.real("alpha", 1);
  const ValueId sums = lower_standard(
      b, "Gemm", {real_operand(b, node, 0), real_operand(b, node, 3, output_axis), real_bias(b, node, 6)},
      {{"transA", node.integer("transA", 0)},
       {"transB", node.integer("transB", 0)},
       {"alpha", alpha},
       {"beta", alpha}});
  return node.has(7) ? quantized_result(b, node, sums, 7) : sums;
}

ImportRule qlinear_elementwise(const char* op_type, const char* counterpart, size_t operands) {
  return {op_type, 3 * operands + 2, [=](ImportBuilder& b, N node) {
            std::vector<ValueId> inputs;
            while (inputs.size() < operands) inputs.push_back(real_operand(b, node, 3 * inputs.size()));
            return quantized_result(b, node, lower_as(b, node, counterpart, inputs), 3 * operands);
          }};
}

ImportRule qlinear_pool(const char* op_type, const char* counterpart) {
  return {op_type, 5, [=](ImportBuilder& b, N node) {
            const auto pool = [&](ValueId x) { return lower_as(b, node, counterpart, {x}); };
            const ValueId pooled = in_channels_first(b, real_operand(b, node, 0), node.flag("channels_last"), pool);
            return quantized_result(b, node, pooled, 3);
          }};
}

ValueId qlinear_mean(ImportBuilder& b, N node) {
  const ValueId axes = b.ints(node.required<Shape>("axes"));
  return quantized_result(b, node, lower_as(b, node, "ReduceMean", {real_operand(b, node, 0), axes}), 3);
}

ValueId qlinear_softmax(ImportBuilder& b, N node) {
  SourceNode softmax = node;
  softmax.opset = node.required<int64_t>("opset");  // Its meaning changed in opset 13.
  softmax.inputs = {real_operand(b, node, 0)};
  return quantized_result(b, node, import_rules().at("Softmax").lower(b, softmax).values.front(), 3);
}

/// The result's scale and zero point come first.
ValueId qlinear_concat(ImportBuilder& b, N node) {
  std::vector<ValueId> parts;
  for (size_t first = 2; first < node.inputs.size(); first += 3) parts.push_back(real_operand(b, node, first));
  return quantized_result(b, node, lower_as(b, node, "Concat", parts), 0);
}

ValueId qlinear_where(ImportBuilder& b, N node) {
  return quantized_result(b, node, b.add(Where{}, {node[0], real_operand(b, node, 1), real_operand(b, node, 4)}), 7);
}

}  // namespace

ImportRules qlinear_rules() {
  return {
      {"QLinearConv", 9, qlinear_convolution},
      {"QLinearMatMul", 8, qlinear_matmul},
      {"com.microsoft.QGemm", 9, qlinear_gemm},
      {"com.microsoft.QLinearConcat", kAnyNumber, qlinear_concat},
      {"com.microsoft.QLinearConv", 9, qlinear_convolution},
      {"com.microsoft.QLinearReduceMean", 5, qlinear_mean},
      {"com.microsoft.QLinearSoftmax", 5, qlinear_softmax},
      {"com.microsoft.QLinearWhere", 9, qlinear_where},
      qlinear_elementwise("com.microsoft.QLinearAdd", "Add", 2),
      qlinear_elementwise("com.microsoft.QLinearLeakyRelu", "LeakyRelu", 1),
      qlinear_elementwise("com.microsoft.QLinearMul", "Mul", 2),
      qlinear_elementwise("com.microsoft.QLinearSigmoid", "Sigmoid", 1),
      qlinear_pool("com.microsoft.QLinearAveragePool", "AveragePool"),
      qlinear_pool("com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool"),
  };
}

}  // namespace omf
