#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

using B = BinaryKind;

/// A vector with one value per channel, shaped to broadcast against `x`, whose channels are on axis 1.
ValueId along_channels(Builder& b, ValueId vector, ValueId x) {
  Shape shape(std::max<int64_t>(b.rank(x) - 1, 1), 1);
  shape[0] = b.rank(x) > 1 ? b.shape(x)[1] : 1;
  return b.reshape(vector, shape);
}

ValueId channel_affine(Builder& b, ValueId x, ValueId gain, ValueId shift) {
  const ValueId scaled = b.binary(B::kMul, x, along_channels(b, gain, x));
  return b.binary(B::kAdd, scaled, along_channels(b, shift, x));
}

float epsilon_of(const SourceNode& node) {
  // Statistics are always computed in float32.
  node.ignore("stash_type");
  return node.real("epsilon", 1e-5F);
}

ValueId inverse_deviation(Builder& b, ValueId variance, float epsilon) {
  return b.unary(UnaryKind::kReciprocal, b.unary(UnaryKind::kSqrt, b.binary(B::kAdd, variance, b.scalar(epsilon))));
}

ValueId batch_normalization(Builder& b, const SourceNode& node) {
  if (node.flag("training_mode") || node.wanted.size() > 1)
    unsupported("training mode is not supported; export the model in evaluation mode");
  node.ignore("momentum");
  const ValueId gain = b.binary(B::kMul, node[1], inverse_deviation(b, node[4], epsilon_of(node)));
  const ValueId shift = b.binary(B::kSub, node[2], b.binary(B::kMul, node[3], gain));
  // With spatial=0 there are statistics for each element of a sample. Old exporters set it, and still gave one per
  // channel.
  const Shape& shape = b.shape(node[0]);
  const bool per_element = !node.flag("spatial", true) && shape.size() > 2 && b.type(gain).elements() != shape[1];
  if (!per_element) return channel_affine(b, node[0], gain, shift);
  const ValueId rows = b.reshape(node[0], {shape[0], product(shape, 1)});
  return b.reshape(channel_affine(b, rows, gain, shift), shape);
}

/// Over all axes from `first` on.
Normalize normalize_from(int64_t first, int64_t rank, const SourceNode& node) {
  return {.axes = {.first = first, .count = rank - first}, .epsilon = epsilon_of(node)};
}

ValueId instance_normalization(Builder& b, const SourceNode& node) {
  return channel_affine(b, b.add(normalize_from(2, b.rank(node[0]), node), {node[0]}), node[1], node[2]);
}

ValueId group_normalization(Builder& b, const SourceNode& node) {
  const Shape& shape = b.shape(node[0]);
  const int64_t groups = node.required<int64_t>("num_groups");
  require(shape.size() >= 2 && groups >= 1 && shape[1] % groups == 0, "the channels do not divide into ", groups,
          " groups");
  const ValueId grouped = b.reshape(node[0], {shape[0], groups, product(shape, 1) / groups});
  const ValueId normalized = b.add(normalize_from(2, b.rank(grouped), node), {grouped});
  // Before opset 21 there is one gain per group, not per channel.
  if (node.opset < 21) return b.reshape(channel_affine(b, normalized, node[1], node[2]), shape);
  return channel_affine(b, b.reshape(normalized, shape), node[1], node[2]);
}

Results layer_normalization(Builder& b, const SourceNode& node) {
  const int64_t axis = resolve_axis(node.integer("axis", -1), b.rank(node[0]));
  const Normalize op = normalize_from(axis, b.rank(node[0]), node);
  ValueId result = b.binary(B::kMul, b.add(op, {node[0]}), node[1]);
  if (node.has(2)) result = b.binary(B::kAdd, result, node[2]);
  if (!node.wants(1) && !node.wants(2)) return result;
  const Reduce average{.kind = ReduceKind::kMean, .axes = op.axes};
  const ValueId mean = b.add(average, {node[0]});
  const ValueId centred = b.binary(B::kSub, node[0], mean);
  const ValueId variance = b.add(average, {b.binary(B::kMul, centred, centred)});
  return {{result, mean, inverse_deviation(b, variance, op.epsilon)}};
}

Term rms_normalization(Builder& b, const SourceNode& node) {
  const int64_t axis = resolve_axis(node.integer("axis", -1), b.rank(node[0]));
  const Normalize op = normalize_from(axis, b.rank(node[0]), node);
  const Term x(b, node[0]);
  const ValueId mean_square = b.add(Reduce{.kind = ReduceKind::kMean, .axes = op.axes}, {(x * x).id()});
  return x * Term(b, inverse_deviation(b, mean_square, op.epsilon)) * Term(b, node[1]);
}

Term mean_variance_normalization(Builder& b, const SourceNode& node) {
  const Shape axes = resolve_axes(node.find<Shape>("axes").value_or(Shape{0, 2, 3}), b.rank(node[0]));
  const auto mean_of = [&](Term x) { return Term(b, lower_reduce(b, ReduceKind::kMean, x.id(), axes)); };
  const Term centred = Term(b, node[0]) - mean_of({b, node[0]});
  constexpr double kEpsilon = 1e-9;  // As the operator's definition has it.
  return centred / (mean_of(centred * centred).apply(UnaryKind::kSqrt) + kEpsilon);
}

/// The sum over neighbouring channels is an average pool along them.
ValueId local_response(Builder& b, const SourceNode& node) {
  const Shape& shape = b.shape(node[0]);
  const int64_t size = node.required<int64_t>("size");
  require(shape.size() >= 2 && size >= 1, "the input has no channels, or size is not positive");
  const ValueId squares = b.reshape(b.binary(B::kMul, node[0], node[0]), {shape[0], 1, shape[1], product(shape, 2)});
  const ValueId padded =
      b.add(Pad{.before = {0, 0, (size - 1) / 2, 0}, .after = {0, 0, size / 2, 0}}, {squares, b.scalar(0)});
  AveragePool2d neighbours;
  neighbours.cols.size = size;
  const ValueId means = b.reshape(b.add(neighbours, {padded}), shape);
  const ValueId scaled = b.binary(B::kMul, means, b.scalar(node.real("alpha", 1e-4F)));
  const ValueId base = b.binary(B::kAdd, scaled, b.scalar(node.real("bias", 1)));
  return b.binary(B::kDiv, node[0], b.binary(B::kPow, base, b.scalar(node.real("beta", 0.75F))));
}

ValueId softmax(Builder& b, const SourceNode& node) {
  const Shape& shape = b.shape(node[0]);
  const int64_t axis = resolve_axis(node.integer("axis", node.opset < 13 ? 1 : -1), std::ssize(shape));
  const bool logarithm = node.op_type == "LogSoftmax";
  if (node.opset >= 13 || product(shape, axis + 1) == 1)
    return b.add(Softmax{.axis = axis, .logarithm = logarithm}, {node[0]});
  // Before opset 13 it spans every axis from `axis` on.
  const ValueId rows = b.reshape(node[0], {product(shape, 0, axis), product(shape, axis)});
  return b.reshape(b.add(Softmax{.axis = 1, .logarithm = logarithm}, {rows}), shape);
}

}  // namespace

ImportRules normalization_rules() {
  return {
      {"BatchNormalization", 5, batch_normalization, "Not in training mode", 7},
      {"GroupNormalization", 3, group_normalization},
      {"InstanceNormalization", 3, instance_normalization},
      {"LayerNormalization", 3, layer_normalization},
      {"LogSoftmax", 1, softmax},
      {"LRN", 1, local_response},
      {"MeanVarianceNormalization", 1, mean_variance_normalization, "", 9},
      {"RMSNormalization", 2, rms_normalization},
      {"Softmax", 1, softmax},
  };
}

}  // namespace omf
