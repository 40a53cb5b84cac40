#include "format/ops/layers.h"

namespace omf {
namespace {

LayerGeometry convolution_geometry(const Convolution& op, const Operands& in, bool transposed) {
  const TensorType& input = in.real(Layer::kInput);
  const TensorType& weights = in.real(Layer::kWeights);
  check_rank(input, 4);
  check_rank(weights, 4);
  const Shape& x = input.shape;
  const Shape& w = weights.shape;
  require(weights.elements() > 0, "the weights are empty");
  require(op.groups >= 1 && w[0] % op.groups == 0, w[0], " output channels do not divide into ", op.groups, " groups");
  require(x[3] == w[3] * op.groups, "the input has ", x[3], " channels, but the weights need ", w[3] * op.groups);
  require(w[1] == op.rows.size && w[2] == op.cols.size, "the window size differs from that of the weights");
  const int64_t height = transposed ? op.rows.transposed_extent(x[1]) : op.rows.output_extent(x[1]);
  const int64_t width = transposed ? op.cols.transposed_extent(x[2]) : op.cols.output_extent(x[2]);
  return {x[0], x[1], x[2], x[3], height, width, w[0], op.groups, op.rows, op.cols, transposed};
}

Types layer_result(const Layer& layer, const Operands& in, const LayerGeometry& g, const Shape& shape) {
  in.expect_at_most(Layer::kOperandCount);
  require(in.has(Layer::kBias), "the bias is missing");
  require(layer.activation.fusable(), "invalid activation");
  require(!in.has(Layer::kSlope) || layer.activation.kind == UnaryKind::kLeakyRelu, "slopes need a LeakyRelu");
  for (const size_t operand : {Layer::kBias, Layer::kSlope, Layer::kGain, Layer::kShift}) {
    in.expect_optional(operand, {shape.back()});
  }
  in.expect_optional(Layer::kResidual, shape);
  for (const size_t operand : {Layer::kInputShift, Layer::kInputGain}) in.expect_optional(operand, {g.in_channels});
  require(in.has(Layer::kInputShift) == Layer::is_dynamic(in), "the input's shift and gain go together");
  require(!Layer::is_dynamic(in) || g.can_be_dynamic(), "a layer of this form cannot be dynamic");
  return {{DType::kFloat32, shape}};
}

Types convolution_result(const Layer& layer, const Operands& in, const LayerGeometry& g) {
  return layer_result(layer, in, g, {g.batch, g.out_height, g.out_width, g.out_channels});
}

}  // namespace

SourceAxis Convolution::source_axis(const Operands& /*in*/, size_t operand, int64_t result_axis) {
  return same_axis_if(operand == kResidual || (operand == kInput && result_axis == 0), result_axis);
}

LayerGeometry Conv2d::geometry(const Operands& in) const { return convolution_geometry(*this, in, false); }
Types Conv2d::infer(const Operands& in) const { return convolution_result(*this, in, geometry(in)); }

LayerGeometry ConvTranspose2d::geometry(const Operands& in) const { return convolution_geometry(*this, in, true); }
Types ConvTranspose2d::infer(const Operands& in) const { return convolution_result(*this, in, geometry(in)); }

LayerGeometry FullyConnected::geometry(const Operands& in) {
  const TensorType& input = in.real(kInput);
  const TensorType& weights = in.real(kWeights);
  check_rank(weights, 2);
  require(weights.elements() > 0, "the weights are empty");
  require(input.rank() >= 1 && input.channels() == weights.shape[1], "the input has ", input.channels(),
          " features, but the weights need ", weights.shape[1]);
  const int64_t rows = input.elements() / input.channels();
  return {1, 1, rows, input.channels(), 1, rows, weights.shape[0]};
}

Types FullyConnected::infer(const Operands& in) const {
  const LayerGeometry g = geometry(in);
  Shape shape = in[kInput].shape;
  shape.back() = g.out_channels;
  return layer_result(*this, in, g, shape);
}

SourceAxis FullyConnected::source_axis(const Operands& in, size_t operand, int64_t result_axis) {
  const bool is_features = result_axis == in[kInput].rank() - 1;
  return same_axis_if(operand == kResidual || (operand == kInput && !is_features), result_axis);
}

int64_t MatMul::multiply_accumulates(const Operands& in) { return infer(in)[0].elements() * in[0].channels(); }

Types MatMul::infer(const Operands& in) {
  in.expect_at_most(2);
  const Shape& a = in.real(0).shape;
  const Shape& b = in.real(1).shape;
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2]) {
    fail("cannot multiply ", to_string(a), " by ", to_string(b));
  }
  Shape shape = broadcast_shapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  return {{DType::kFloat32, shape}};
}

}  // namespace omf
