#include "optimizer/layer_edit.h"
#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

/// Follows a value back through its producers. Once a step does not match, every later one is empty too.
struct Trail {
  const Rewriter& rw;
  ValueId value;
  const Node* node = rw.producer(value);

  /// Operand `index` of the producer, if that is of this kind.
  template <class Kind>
  Trail through(Kind kind, size_t index = 0) const {
    return {rw, node != nullptr && node->is(kind) ? node->inputs[index] : kAbsent};
  }
  Trail through_mean() const {
    const Reduce* reduce = node == nullptr ? nullptr : node->as<Reduce>();
    return {rw, reduce != nullptr && reduce->kind == ReduceKind::kMean ? node->inputs[0] : kAbsent};
  }
  /// Requires that through_mean() matches.
  AxisRange axes() const { return node->as<Reduce>()->axes; }
};

struct Deviation {
  ValueId input;
  Normalize op;
};

/// Matches sqrt(mean((x - mean(x))^2) + epsilon).
std::optional<Deviation> match_deviation(const Trail& deviation) {
  const Trail sum = deviation.through(UnaryKind::kSqrt);
  const Trail variance = sum.through(BinaryKind::kAdd);
  const Trail centred = variance.through_mean().through(BinaryKind::kMul);
  const Trail mean = centred.through(BinaryKind::kSub, 1);
  const ValueId x = centred.through(BinaryKind::kSub).value;
  const auto epsilon = sum.rw.scalar_value(sum.through(BinaryKind::kAdd, 1).value);
  if (x == kAbsent || !epsilon || mean.through_mean().value != x || !sum.rw.type(x).is_real() ||
      variance.through_mean().through(BinaryKind::kMul, 1).value != centred.value ||
      mean.axes().first != variance.axes().first || mean.axes().count != variance.axes().count) {
    return std::nullopt;
  }
  return Deviation{x, {mean.axes(), *epsilon}};
}

bool is_mean_of(const Trail& mean, const Deviation& deviation) {
  return mean.through_mean().value == deviation.input && mean.axes().first == deviation.op.axes.first &&
         mean.axes().count == deviation.op.axes.count;
}

/// (x - mean) / deviation, or the same with a reciprocal.
ValueId fuse_quotient(Rewriter& rw, const Node& node) {
  for (const size_t side : {0, 1}) {
    if (!node.is(BinaryKind::kMul) && !(node.is(BinaryKind::kDiv) && side == 0)) break;
    const Trail centred{rw, node.inputs[side]};
    const Trail factor{rw, node.inputs[1 - side]};
    const auto found = match_deviation(node.is(BinaryKind::kDiv) ? factor : factor.through(UnaryKind::kReciprocal));
    if (found && centred.through(BinaryKind::kSub).value == found->input &&
        is_mean_of(centred.through(BinaryKind::kSub, 1), *found) && rw.shape(found->input) == rw.shape(node.output())) {
      rw.absorb(*centred.through(BinaryKind::kSub, 1).node);
      return rw.add(found->op, {found->input});
    }
  }
  return kAbsent;
}

/// TensorFlow's form: x * factor + (shift - mean * factor), where factor = gain / deviation.
ValueId fuse_distributed(Rewriter& rw, const Node& node) {
  if (!node.is(BinaryKind::kAdd)) return kAbsent;
  const Trail scaled{rw, node.inputs[0]};
  const Trail offset{rw, node.inputs[1]};
  const Trail factor = scaled.through(BinaryKind::kMul, 1);
  const Trail scaled_mean = offset.through(BinaryKind::kSub, 1);
  const auto found = match_deviation(factor.through(BinaryKind::kMul).through(UnaryKind::kReciprocal));
  if (!found || scaled.through(BinaryKind::kMul).value != found->input ||
      scaled_mean.through(BinaryKind::kMul, 1).value != factor.value ||
      !is_mean_of(scaled_mean.through(BinaryKind::kMul), *found)) {
    return kAbsent;
  }
  rw.absorb(*scaled_mean.through(BinaryKind::kMul).node);
  const ValueId gained = rw.binary(BinaryKind::kMul, rw.add(found->op, {found->input}), factor.node->inputs[1]);
  return rw.binary(BinaryKind::kAdd, gained, offset.node->inputs[0]);
}

ValueId fuse_gain_or_shift(Rewriter& rw, const Node& node) {
  if (!node.is(BinaryKind::kMul) && !node.is(BinaryKind::kAdd)) return kAbsent;
  const Node* norm = rw.sole_producer(node.inputs[0]);
  const size_t operand = node.is(BinaryKind::kMul) ? Normalize::kGain : Normalize::kShift;
  if (norm == nullptr || norm->as<Normalize>() == nullptr || norm->inputs.size() > operand) return kAbsent;
  const auto values = per_channel_constant(rw.graph(), node.inputs[1], rw.shape(norm->output()));
  if (!values) return kAbsent;
  std::vector<ValueId> inputs = norm->inputs;
  inputs.resize(operand, kAbsent);
  inputs.push_back(rw.floats(*values));
  rw.absorb(*norm);
  return rw.add(norm->op, inputs);
}

}  // namespace

bool fuse_normalization(Graph& graph) {
  return rewrite(graph, [](Rewriter& rw, const Node& node) {
    if (rw.type(node.output()).is_quantized()) return kAbsent;
    const ValueId fused = fuse_quotient(rw, node);
    return fused != kAbsent ? fused : fuse_distributed(rw, node);
  });
}

bool fuse_normalization_affine(Graph& graph) { return rewrite(graph, fuse_gain_or_shift); }

}  // namespace omf::passes
