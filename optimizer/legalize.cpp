#include "optimizer/legalize.h"

#include <cmath>

#include "optimizer/optimize.h"
#include "optimizer/rewriter.h"

namespace omf {
namespace {

using B = BinaryKind;
using U = UnaryKind;

/// Builds only what the NPU has. Anything else gives kAbsent, and so does whatever is built on that.
struct Speller {
  Rewriter& rw;
  const Soc& soc;

  ValueId add(const Op& op, const std::vector<ValueId>& inputs) const {
    return soc.operators.contains(name_of(op)) && std::ranges::count(inputs, kAbsent) == 0 ? rw.add(op, inputs)
                                                                                           : kAbsent;
  }
  ValueId binary(B kind, ValueId a, ValueId b) const { return add(Binary{kind}, {a, b}); }
  ValueId with(B kind, ValueId x, float value) const { return binary(kind, x, rw.scalar(value)); }
  ValueId affine(ValueId x, float gain, float shift) const { return with(B::kAdd, with(B::kMul, x, gain), shift); }

  ValueId apply(const Activation& function, ValueId x) const {
    if (soc.supports(function)) return function.is_identity() ? x : add(Unary{function}, {x});
    switch (function.kind) {
      case U::kClip: {
        const ValueId raised = std::isinf(function.alpha) ? x : with(B::kMax, x, function.alpha);
        return std::isinf(function.beta) ? raised : with(B::kMin, raised, function.beta);
      }
      case U::kLeakyRelu:
        return binary(function.alpha <= 1 ? B::kMax : B::kMin, x, with(B::kMul, x, function.alpha));
      case U::kHardSigmoid:
        return with(B::kMul, apply(Activation::clip(0, 6), affine(x, 6 * function.alpha, 6 * function.beta)), 1.0F / 6);
      case U::kHardSwish:
        return binary(B::kMul, x, apply({U::kHardSigmoid, 1.0F / 6, 0.5F}, x));
      case U::kSilu:
        return binary(B::kMul, x, apply({U::kSigmoid}, x));
      case U::kGelu:
        return binary(B::kMul, x, affine(apply({U::kErf}, with(B::kMul, x, M_SQRT1_2)), 0.5F, 0.5F));
      case U::kGeluTanh: {
        const ValueId inner = binary(B::kMul, x, affine(binary(B::kMul, x, x), 0.035677408F, 0.79788456F));
        return binary(B::kMul, x, affine(apply({U::kTanh}, inner), 0.5F, 0.5F));
      }
      case U::kNeg:
        return with(B::kMul, x, -1);
      case U::kReciprocal:
        return binary(B::kDiv, rw.scalar(1), x);
      default:
        return kAbsent;
    }
  }

  ValueId normalize(const Node& node, const Normalize& op) const {
    const Reduce mean{ReduceKind::kMean, op.axes};
    const ValueId centred = binary(B::kSub, node.inputs[0], add(mean, {node.inputs[0]}));
    ValueId x = binary(B::kDiv, centred,
                       apply({U::kSqrt}, with(B::kAdd, add(mean, {binary(B::kMul, centred, centred)}), op.epsilon)));
    if (node.input(Normalize::kGain) != kAbsent) x = binary(B::kMul, x, node.inputs[Normalize::kGain]);
    return node.input(Normalize::kShift) != kAbsent ? binary(B::kAdd, x, node.inputs[Normalize::kShift]) : x;
  }
};

ValueId split_activation(const Speller& speller, const Node& node) {
  Rewriter& rw = speller.rw;
  Op bare = node.op;
  (node.is_layer() ? as_layer(bare)->activation : std::get<Binary>(bare).activation) = {};
  std::vector<ValueId> inputs = node.inputs;
  inputs.resize(std::min<size_t>(inputs.size(), Layer::kSlope));
  const ValueId sums = rw.add(bare, inputs);

  ValueId x = node.input(Layer::kSlope) != kAbsent ? rw.binary(B::kPRelu, sums, node.inputs[Layer::kSlope])
                                                   : speller.apply(node.fused_activation(), sums);
  if (x == kAbsent) x = rw.add(Unary{node.fused_activation()}, {sums});
  if (node.input(Layer::kGain) != kAbsent) x = rw.binary(B::kMul, x, node.inputs[Layer::kGain]);
  return node.input(Layer::kShift) != kAbsent ? rw.binary(B::kAdd, x, node.inputs[Layer::kShift]) : x;
}

/// A layer that is applied to each of many positions is a pointwise convolution. That may have a scale per channel
/// where a fully connected layer may not, and NPUs take it at any rank.
ValueId as_convolution(Rewriter& rw, const Node& node, const Soc& soc) {
  const auto dense = soc.operators.find(FullyConnected::kName);
  const auto conv = soc.operators.find(Conv2d::kName);
  const LayerGeometry g = rw.graph().geometry(node);
  if (rw.rank(node.inputs[0]) <= 2 || g.out_pixels() <= 1 || conv == soc.operators.end() ||
      conv->second.per_tensor_weights)
    return kAbsent;
  if (dense != soc.operators.end() && !dense->second.per_tensor_weights && !dense->second.limits.contains("max_rank"))
    return kAbsent;

  std::vector<ValueId> inputs = node.inputs;
  const Tensor weights = rw.graph().constant(inputs[Layer::kWeights])->reshaped({g.out_channels, 1, 1, g.in_channels});
  inputs[Layer::kWeights] = rw.constant(weights);
  for (const size_t operand : {Layer::kInput, Layer::kResidual}) {
    if (node.input(operand) != kAbsent)
      inputs[operand] = rw.reshape(inputs[operand], {1, g.out_pixels(), 1, rw.type(inputs[operand]).channels()});
  }
  return rw.reshape(rw.rebuild(node, Conv2d{{{node.fused_activation()}}}, inputs), rw.shape(node.output()));
}

ValueId respell(const Speller& speller, const Node& node) {
  if (!speller.soc.supports(node.fused_activation())) return split_activation(speller, node);
  if (const auto* unary = node.as<Unary>())
    return speller.soc.supports(unary->function) ? kAbsent : speller.apply(unary->function, node.inputs[0]);
  const auto* norm = node.as<Normalize>();
  return norm == nullptr || speller.soc.operators.contains(Normalize::kName) ? kAbsent : speller.normalize(node, *norm);
}

}  // namespace

void legalize(Graph& graph, const Soc& soc) {
  if (!soc.has_npu) return;
  bool changed = rewrite(graph, [&](Rewriter& rw, const Node& node) {
    return node.as<FullyConnected>() != nullptr ? as_convolution(rw, node, soc) : kAbsent;
  });
  changed |= rewrite(graph, [&](Rewriter& rw, const Node& node) {
    const ValueId result = respell({rw, soc}, node);
    const Encoding& encoding = rw.type(node.output()).encoding;
    return result == kAbsent || encoding.plain() ? result : rw.add(Convert{}, {result}, encoding);
  });
  if (changed) make_names_unique(graph);
}

}  // namespace omf
