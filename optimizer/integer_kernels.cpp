#include "optimizer/integer_kernels.h"

#include <algorithm>

#include "optimizer/optimize.h"
#include "optimizer/rewriter.h"
#include "runtime-lite/unfuse.h"

namespace omf {
namespace {

/// x * gate(x). A gain per channel cannot pass through such a function as a whole. So the gate reads x through factors
/// of one, which equalization can change: x and the result then carry the gains, and the factors undo them.
ValueId add_gated(Rewriter& rw, ValueId x, const Activation& gate) {
  const TensorType type = rw.type(x);
  const bool can_have_gains = type.channels() > 1 && type.elements() > type.channels();
  const ValueId argument =
      can_have_gains ? rw.binary(BinaryKind::kMul, x, rw.floats(std::vector<float>(type.channels(), 1))) : x;
  return rw.binary(BinaryKind::kMul, x, rw.add(Unary{gate}, {argument}));
}

ValueId add_activation(Rewriter& rw, ValueId x, const Activation& function) {
  if (function.is_identity()) return x;
  if (function.kind == UnaryKind::kSilu) return add_gated(rw, x, {UnaryKind::kSigmoid});
  if (function.kind == UnaryKind::kHardSwish) return add_gated(rw, x, {UnaryKind::kHardSigmoid, 1.0F / 6, 0.5F});
  return rw.add(Unary{function}, {x});
}

ValueId add_binary(Rewriter& rw, BinaryKind kind, ValueId a, ValueId b, const Activation& function) {
  if (as_fused(function)) return rw.add(Binary{kind, function}, {a, b});
  return add_activation(rw, rw.binary(kind, a, b), function);
}

/// x * gain + shift, either of which may be absent.
ValueId add_gain_and_shift(Rewriter& rw, ValueId x, ValueId gain, ValueId shift) {
  const int64_t channels = rw.type(x).channels();
  if (shift != kAbsent && rw.rank(x) == 4) {
    // As a depthwise convolution it rounds once, and equalization can give each side gains of its own.
    const Tensor factors =
        gain != kAbsent ? *rw.graph().constant(gain) : Tensor::of_floats({channels}, std::vector<float>(channels, 1));
    Conv2d depthwise;
    depthwise.groups = channels;
    return rw.add(depthwise, {x, rw.constant(factors.reshaped({channels, 1, 1, 1})), shift});
  }
  if (gain != kAbsent) x = rw.binary(BinaryKind::kMul, x, gain);
  return shift != kAbsent ? rw.binary(BinaryKind::kAdd, x, shift) : x;
}

ValueId split_layer(Rewriter& rw, const Node& node) {
  const Activation function = node.fused_activation();
  const ValueId residual = node.input(Layer::kResidual);
  const ValueId slope = node.input(Layer::kSlope);
  const bool keeps_activation = residual == kAbsent && (function.is_identity() || function.kind == UnaryKind::kClip);
  if (keeps_activation && node.inputs.size() <= Layer::kResidual) return kAbsent;

  Op bare = node.op;
  if (!keeps_activation) as_layer(bare)->activation = {};
  ValueId x = rw.add(bare, {node.inputs.begin(), node.inputs.begin() + Layer::kResidual});
  const Activation rest = keeps_activation || slope != kAbsent ? Activation{} : function;
  x = residual != kAbsent ? add_binary(rw, BinaryKind::kAdd, x, residual, rest) : add_activation(rw, x, rest);
  if (slope != kAbsent) x = rw.binary(BinaryKind::kPRelu, x, slope);
  return add_gain_and_shift(rw, x, node.input(Layer::kGain), node.input(Layer::kShift));
}

ValueId split_node(Rewriter& rw, const Node& node) {
  if (node.is_layer()) return split_layer(rw, node);
  if (const auto* binary = node.as<Binary>(); binary != nullptr && !as_fused(binary->activation))
    return add_binary(rw, binary->kind, node.inputs[0], node.inputs[1], binary->activation);
  const bool is_gated = node.is(UnaryKind::kSilu) || node.is(UnaryKind::kHardSwish);
  return is_gated ? add_activation(rw, node.inputs[0], node.as<Unary>()->function) : kAbsent;
}

ValueId skip_factors_of_one(Rewriter& rw, const Node& gate) {
  const Node* product = rw.producer(gate.inputs[0]);
  if (product == nullptr || !product->is(BinaryKind::kMul)) return kAbsent;
  const ValueId x = product->inputs[0];
  const Tensor* factors = rw.graph().constant(product->inputs[1]);
  const bool are_all_one =
      factors != nullptr && std::ranges::all_of(factors->to_floats(), [](float factor) { return factor == 1; });
  return are_all_one && rw.shape(x) == rw.shape(gate.inputs[0]) ? rw.rebuild(gate, gate.op, {x}) : kAbsent;
}

ValueId round_result_apart(Rewriter& rw, const Node& layer) {
  const Encoding encoding = rw.type(layer.output()).encoding;
  if (encoding.plain() || rw.graph().is_integer_layer(layer) || !rw.graph().needs_one_format(layer)) return kAbsent;
  const ValueId floats = rw.add(layer.op, layer.inputs);
  rw.attribute_to({.name = layer.name + "/Convert", .origins = layer.origins, .placement = layer.placement});
  return rw.add(Convert{}, {floats}, encoding);
}

}  // namespace

void split_for_integer_kernels(Graph& graph, MixedFormats mixed_formats) {
  graph.mixed_formats = mixed_formats;
  if (mixed_formats != MixedFormats::kAnywhere && rewrite(graph, split_node)) make_names_unique(graph);
}

void tidy_for_integer_kernels(Graph& graph) {
  if (graph.mixed_formats == MixedFormats::kAnywhere) return;
  rewrite(graph, [](Rewriter& rw, const Node& node) {
    if (node.is_layer()) return round_result_apart(rw, node);
    const bool is_gate = node.is(UnaryKind::kSigmoid) || node.is(UnaryKind::kHardSigmoid);
    return is_gate ? skip_factors_of_one(rw, node) : kAbsent;
  });
}

}  // namespace omf
