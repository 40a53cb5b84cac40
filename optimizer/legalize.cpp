#include "optimizer/legalize.h"

#include <cmath>
#include <set>

#include "optimizer/gelu.h"
#include "optimizer/optimize.h"
#include "optimizer/rewriter.h"
#include "optimizer/spelled_out.h"

namespace omf {
namespace {

/// Writes a function in operators that the NPU has. A step that it lacks gives kAbsent, and so does whatever is built
/// on that, so a formula is written out plainly and checked once, at its end.
class Decomposer {
 public:
  Decomposer(Rewriter& rw, const Soc& soc) : rw_(rw), soc_(soc) {}

  ValueId activation(const Activation& function, ValueId x) const {
    using enum UnaryKind;
    if (function.is_identity()) return x;
    if (soc_.supports(function)) return emit(Unary{function}, {x});
    switch (function.kind) {
      case kClip:
        return clip(x, function.alpha, function.beta);
      case kLeakyRelu:
        return binary(function.alpha <= 1 ? BinaryKind::kMax : BinaryKind::kMin, x, times(x, function.alpha));
      case kHardSigmoid:  // Through Relu6, the one clip that every NPU has.
        return times(activation(Activation::clip(0, 6), affine(x, 6 * function.alpha, 6 * function.beta)), 1.0F / 6);
      case kHardSwish:
        return product(x, activation({kHardSigmoid, 1.0F / 6, 0.5F}, x));
      case kSilu:
        return product(x, activation({kSigmoid}, x));
      case kGelu:
        return product(x, affine(activation({kErf}, times(x, M_SQRT1_2)), 0.5F, 0.5F));
      case kGeluTanh:
        return gelu_tanh(x);
      case kNeg:
        return times(x, -1);
      case kReciprocal:
        return binary(BinaryKind::kDiv, rw_.scalar(1), x);
      default:
        return kAbsent;
    }
  }

  ValueId normalization(const Node& node, const Normalize& op) const {
    const Reduce mean{ReduceKind::kMean, op.axes};
    const ValueId x = node.inputs[Normalize::kInput];
    const ValueId centred = binary(BinaryKind::kSub, x, emit(mean, {x}));
    const ValueId variance = emit(mean, {product(centred, centred)});
    const ValueId deviation = activation({UnaryKind::kSqrt}, plus(variance, op.epsilon));
    ValueId result = binary(BinaryKind::kDiv, centred, deviation);
    if (node.input(Normalize::kGain) != kAbsent) result = product(result, node.inputs[Normalize::kGain]);
    if (node.input(Normalize::kShift) != kAbsent)
      result = binary(BinaryKind::kAdd, result, node.inputs[Normalize::kShift]);
    return result;
  }

 private:
  ValueId emit(const Op& op, const std::vector<ValueId>& inputs) const {
    const bool is_possible = soc_.operators.contains(name_of(op)) && std::ranges::count(inputs, kAbsent) == 0;
    return is_possible ? rw_.add(op, inputs) : kAbsent;
  }
  ValueId binary(BinaryKind kind, ValueId a, ValueId b) const { return emit(Binary{kind}, {a, b}); }
  ValueId product(ValueId a, ValueId b) const { return binary(BinaryKind::kMul, a, b); }
  ValueId times(ValueId x, float factor) const { return product(x, rw_.scalar(factor)); }
  ValueId plus(ValueId x, float offset) const { return binary(BinaryKind::kAdd, x, rw_.scalar(offset)); }
  ValueId affine(ValueId x, float factor, float offset) const { return plus(times(x, factor), offset); }

  ValueId clip(ValueId x, float lowest, float highest) const {
    if (!std::isinf(lowest)) x = binary(BinaryKind::kMax, x, rw_.scalar(lowest));
    if (!std::isinf(highest)) x = binary(BinaryKind::kMin, x, rw_.scalar(highest));
    return x;
  }

  ValueId gelu_tanh(ValueId x) const {
    constexpr auto kLinear = static_cast<float>(kGeluTanhScale);
    constexpr auto kCubic = static_cast<float>(kGeluTanhScale * kGeluTanhCubic);
    const ValueId inner = product(x, affine(product(x, x), kCubic, kLinear));
    return product(x, affine(activation({UnaryKind::kTanh}, inner), 0.5F, 0.5F));
  }

  Rewriter& rw_;
  const Soc& soc_;
};

/// Takes the activation, and all that follows it, out of a layer or a Binary.
ValueId split_activation(Rewriter& rw, const Node& node, const Soc& soc) {
  Op bare = node.op;
  std::vector<ValueId> inputs = node.inputs;
  if (Layer* layer = as_layer(bare)) {
    layer->activation = {};
    inputs.resize(std::min<size_t>(inputs.size(), Layer::kSlope));
  } else {
    std::get<Binary>(bare).activation = {};
  }
  const ValueId sums = rw.add(bare, inputs);

  const bool is_prelu = node.input(Layer::kSlope) != kAbsent;
  ValueId x = is_prelu ? rw.binary(BinaryKind::kPRelu, sums, node.inputs[Layer::kSlope])
                       : Decomposer(rw, soc).activation(node.fused_activation(), sums);
  if (x == kAbsent) x = rw.add(Unary{node.fused_activation()}, {sums});  // It will run on the CPU.
  if (node.input(Layer::kGain) != kAbsent) x = rw.binary(BinaryKind::kMul, x, node.inputs[Layer::kGain]);
  if (node.input(Layer::kShift) != kAbsent) x = rw.binary(BinaryKind::kAdd, x, node.inputs[Layer::kShift]);
  return x;
}

/// Whether the NPU has convolutions with a weight scale per channel, and lacks something in fully connected layers.
bool prefers_convolutions(const Soc& soc) {
  const auto conv = soc.operators.find(Conv2d::kName);
  if (conv == soc.operators.end() || conv->second.per_tensor_weights) return false;
  const auto dense = soc.operators.find(FullyConnected::kName);
  return dense == soc.operators.end() || dense->second.per_tensor_weights || dense->second.limits.contains("max_rank");
}

/// A layer that is applied to each of many positions is a pointwise convolution. That may have a scale per channel
/// where a fully connected layer may not, and NPUs take it at any rank.
ValueId as_convolution(Rewriter& rw, const Node& node, const Soc& soc) {
  const LayerGeometry g = rw.graph().geometry(node);
  const bool has_positions = rw.rank(node.inputs[Layer::kInput]) > 2 && g.out_pixels() > 1;
  if (!has_positions || !prefers_convolutions(soc)) return kAbsent;

  std::vector<ValueId> inputs = node.inputs;
  const Tensor weights = rw.graph().constant(inputs[Layer::kWeights])->reshaped({g.out_channels, 1, 1, g.in_channels});
  inputs[Layer::kWeights] = rw.constant(weights);
  for (const size_t operand : {Layer::kInput, Layer::kResidual}) {
    if (node.input(operand) != kAbsent)
      inputs[operand] = rw.reshape(inputs[operand], {1, g.out_pixels(), 1, rw.type(inputs[operand]).channels()});
  }
  Conv2d pointwise;
  pointwise.activation = node.fused_activation();
  return rw.reshape(rw.rebuild(node, pointwise, inputs), rw.shape(node.output()));
}

/// Attention in the NPU's own operators, if it has all that touch the queries, keys and values. What is done to the
/// mask alone can run on the CPU ahead of it. Otherwise the CPU does better with attention in one piece.
ValueId attention_in_steps(Rewriter& rw, const Node& node, const Soc& soc) {
  const size_t first_step = rw.graph().nodes.size();
  const ValueId result = spell_out_attention(rw, node);
  std::set<ValueId> large(node.inputs.begin(), node.inputs.begin() + Attention::kMask);
  for (size_t index = first_step; index < rw.graph().nodes.size(); ++index) {
    const Node& step = rw.graph().nodes[index];
    if (std::ranges::none_of(step.inputs, [&](ValueId id) { return large.contains(id); })) continue;
    if (!soc.objections(rw.graph(), step).empty()) return kAbsent;
    large.insert(step.output());
  }
  return result;
}

ValueId decompose_unsupported(Rewriter& rw, const Node& node, const Soc& soc) {
  if (node.as<Attention>() != nullptr && !soc.operators.contains(Attention::kName)) {
    return attention_in_steps(rw, node, soc);
  }
  if (!soc.supports(node.fused_activation())) return split_activation(rw, node, soc);
  if (const auto* unary = node.as<Unary>(); unary != nullptr && !soc.supports(unary->function)) {
    return Decomposer(rw, soc).activation(unary->function, node.inputs[0]);
  }
  if (const auto* norm = node.as<Normalize>(); norm != nullptr && !soc.operators.contains(Normalize::kName)) {
    return Decomposer(rw, soc).normalization(node, *norm);
  }
  return kAbsent;
}

}  // namespace

void legalize(Graph& graph, const Soc& soc) {
  if (!soc.has_npu) return;
  bool changed = rewrite(graph, [&](Rewriter& rw, const Node& node) {
    return node.as<FullyConnected>() != nullptr ? as_convolution(rw, node, soc) : kAbsent;
  });
  changed |= rewrite(graph, [&](Rewriter& rw, const Node& node) {
    const ValueId result = decompose_unsupported(rw, node, soc);
    const Encoding& encoding = rw.type(node.output()).encoding;
    return result == kAbsent || encoding.plain() ? result : rw.add(Convert{}, {result}, encoding);
  });
  if (changed) make_names_unique(graph);
}

}  // namespace omf
