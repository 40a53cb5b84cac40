#include "converter/frontend/lowering/layers.h"

#include "converter/frontend/lowering/axes.h"
#include "converter/frontend/lowering/reductions.h"

namespace omf {
namespace {

ValueId add_unbiased_layer(ImportBuilder& b, const Op& op, ValueId input, ValueId weights) {
  const ValueId zeros = b.constant(Tensor::zeros({.dtype = DType::kFloat32, .shape = {b.shape(weights).front()}}));
  return b.add(op, {input, weights, zeros});
}

/// The integer kernels have no zero points for weights. What those add is a channel's offset times the sum of the
/// inputs that it reads, and that sum is a second integer layer, of ones. Without groups, one channel of it serves all.
ValueId offset_term(ImportBuilder& b, const Op& op, ValueId input, const RestoredWeights& weights, int64_t groups) {
  TensorType type{.dtype = DType::kFloat32, .shape = b.shape(weights.stored), .encoding = Encoding::int8({1})};
  if (groups == 1) type.shape.front() = 1;
  const std::vector<int8_t> ones(type.elements(), 1);
  const ValueId sums = add_unbiased_layer(b, op, input, b.constant(Tensor::copy_of(type, ones.data())));
  return b.binary(BinaryKind::kMul, sums, b.floats(weights.offsets));
}

/// The bias is an Add of its own. If it is constant, a pass fuses it into the layer.
ValueId add_layer(ImportBuilder& b, const Op& op, ValueId input, ValueId weights, ValueId bias, int64_t groups = 1) {
  const RestoredWeights restored = b.restore_integers(weights);
  ValueId sums = add_unbiased_layer(b, op, input, restored.stored);
  if (bias != kAbsent) sums = b.binary(BinaryKind::kAdd, sums, b.reshape(bias, {b.type(sums).channels()}));
  if (restored.offsets.empty()) return sums;
  return b.binary(BinaryKind::kAdd, sums, offset_term(b, op, input, restored, groups));
}

template <class Kind>
ValueId add_convolution(ImportBuilder& b, const ConvolutionArguments& arguments, const Windows& windows) {
  Kind op;
  op.rows = windows.rows;
  op.cols = windows.cols;
  op.groups = arguments.groups;
  return add_layer(b, op, arguments.input, arguments.weights, arguments.bias, arguments.groups);
}

/// The core multiplies only float matrices, so this is a broadcast product and a sum.
ValueId multiply_integer_matrices(Builder& b, ValueId left, ValueId right) {
  const ValueId rows = insert_axis(b, left, 0);
  const ValueId terms = b.binary(BinaryKind::kMul, rows, insert_axis(b, right, 2));
  return erase_axis(b, lower_reduce(b, ReduceKind::kSum, terms, {b.rank(terms) - 2}), 1);
}

}  // namespace

ValueId lower_convolution(ImportBuilder& b, const ConvolutionArguments& arguments) {
  return add_convolution<Conv2d>(b, arguments, with_explicit_padding(arguments.windows, b.shape(arguments.input)));
}

ValueId lower_transposed_convolution(ImportBuilder& b, const ConvolutionArguments& arguments,
                                     const TransposedExtent& height, const TransposedExtent& width) {
  const Windows& given = arguments.windows;
  const Shape& input = b.shape(arguments.input);
  return add_convolution<ConvTranspose2d>(b, arguments,
                                          {.rows = transposed_window(given.rows, given.padding, height, input[1]),
                                           .cols = transposed_window(given.cols, given.padding, width, input[2])});
}

ValueId lower_fully_connected(ImportBuilder& b, ValueId input, ValueId weights, ValueId bias) {
  check_rank(b.type(weights), 2);
  return add_layer(b, FullyConnected{}, input, weights, bias);
}

ValueId lower_matmul(ImportBuilder& b, ValueId left, ValueId right) {
  require(b.rank(left) >= 1 && b.rank(right) >= 1, "cannot multiply scalars as matrices");
  // A vector counts as a column on the right, and as a row on the left.
  if (b.rank(right) == 1) return erase_axis(b, lower_matmul(b, left, insert_axis(b, right, 0)), 0);
  if (b.rank(left) == 1) return erase_axis(b, lower_matmul(b, insert_axis(b, left, 1), right), 1);

  const Shape& matrix = b.shape(right);
  const int64_t inputs = matrix[matrix.size() - 2];
  const int64_t outputs = matrix.back();
  require(b.type(left).channels() == inputs, "cannot multiply ", to_string(b.shape(left)), " by ", to_string(matrix));
  if (!b.type(left).is_real()) return multiply_integer_matrices(b, left, right);

  const bool is_one_matrix = product(matrix, 0, matrix.size() - 2) == 1 && product(matrix) > 0;
  if (b.graph().constant(right) == nullptr || !is_one_matrix) return b.add(MatMul{}, {left, right});
  const ValueId weights = b.transpose_weights(b.reshape(right, {inputs, outputs}), {1, 0});
  b.pass_scales(right, weights);
  const ValueId result = lower_fully_connected(b, left, weights);
  return b.reshape(result, infer_types(MatMul{}, b.graph().operands({left, right})).front().shape);
}

}  // namespace omf
