// Dynamically quantized models.

#include <utility>

#include "converter/frontend/lowering/integer_products.h"
#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/onnx/quant_inputs.h"
#include "converter/frontend/onnx/rules.h"
#include "converter/frontend/onnx/window_attributes.h"

namespace omf {
namespace {

using N = const SourceNode&;

IntegerOperand levels_of(ImportBuilder& b, N node, size_t levels, size_t zero_point, int64_t axis) {
  return {.levels = node[levels], .zero_point = quant_input(b, node, zero_point, node[levels], axis)};
}

Results dynamic_quantize(ImportBuilder& b, N node) {
  const DynamicLevels x = quantize_dynamically(b, node[0]);
  return {{x.levels, x.parameters.scale, b.to_integers(x.parameters.zero_point, DType::kUint8)}};
}

ValueId matmul_integer(ImportBuilder& b, N node) {
  const IntegerOperand left = levels_of(b, node, 0, 2, -2);
  return b.to_integers(lower_integer_matmul(b, left, levels_of(b, node, 1, 3, -1)).id(), DType::kInt32);
}

ValueId convolution_integer(ImportBuilder& b, N node) {
  const QuantParameters unit{.scale = b.scalar(1), .zero_point = quant_input(b, node, 3, node[1], 0)};
  ChannelsFirstConvolution convolution = read_convolution(node, b.dequantize(node[1], unit), kAbsent);
  IntegerOperand x = levels_of(b, node, 0, 2, 1);
  require(b.rank(x.zero_point) == 0, "the input must have one zero point");
  const bool zero_point_is_known = b.graph().constant(x.zero_point) != nullptr;
  if (!zero_point_is_known && std::ranges::any_of(convolution.windows, &Window::padded)) {
    // The kernel would pad with level 0, where the model pads with the zero point.
    Pad pad{.before = {0, 0}, .after = {0, 0}};
    for (Window& window : convolution.windows) {
      pad.before.push_back(std::exchange(window.pad_before, 0));
      pad.after.push_back(std::exchange(window.pad_after, 0));
    }
    x.levels = b.to_integers(b.add(pad, {b.to_float(x.levels), x.zero_point}), b.type(x.levels).dtype);
  }
  const KernelLevels input = for_integer_kernels(b, x);
  convolution.input = input.steps.id();
  if (input.remaining_zero_point) {
    const Shape& shape = b.shape(convolution.weights);
    const ValueId rows = b.reshape(convolution.weights, {shape[0], product(shape, 1)});
    const Term sums(b, lower_reduce(b, ReduceKind::kSum, rows, {1}));
    convolution.bias = (*input.remaining_zero_point * sums.apply(UnaryKind::kNeg)).id();
  }
  return b.to_integers(lower_channels_first_convolution(b, convolution), DType::kInt32);
}

/// The real product of `left` and input 1, plus a bias.
Term scaled_product(ImportBuilder& b, N node, const IntegerOperand& left, ValueId left_scale, size_t right_scale,
                    size_t right_zero_point, size_t bias) {
  const Term sums = lower_integer_matmul(b, left, levels_of(b, node, 1, right_zero_point, -1));
  const Term product = sums * (Term(b, left_scale) * Term(b, node[right_scale]));
  return node.has(bias) ? product + Term(b, node[bias]) : product;
}

Term matmul_integer_to_float(ImportBuilder& b, N node) {
  enum Input : uint8_t { kLeft, kLeftScale = 2, kRightScale, kLeftZeroPoint, kRightZeroPoint, kBias };
  const IntegerOperand left = levels_of(b, node, kLeft, kLeftZeroPoint, -2);
  return scaled_product(b, node, left, node[kLeftScale], kRightScale, kRightZeroPoint, kBias);
}

Term dynamic_quantize_matmul(ImportBuilder& b, N node) {
  enum Input : uint8_t { kRightScale = 2, kRightZeroPoint, kBias };
  const DynamicLevels x = quantize_dynamically(b, node[0]);
  const IntegerOperand left{.levels = x.levels, .zero_point = x.parameters.zero_point};
  return scaled_product(b, node, left, x.parameters.scale, kRightScale, kRightZeroPoint, kBias);
}

}  // namespace

ImportRules integer_rules() {
  constexpr const char* kSumLimits = "Sums beyond 2^24 are rounded, as a float32 is";
  return {
      {"ConvInteger", 4, convolution_integer, kSumLimits},
      {"DynamicQuantizeLinear", 1, dynamic_quantize},
      {"MatMulInteger", 4, matmul_integer, kSumLimits},
      {"com.microsoft.DynamicQuantizeMatMul", 5, dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", 7, matmul_integer_to_float},
  };
}

}  // namespace omf
