#include "optimizer/layer_edit.h"
#include "optimizer/passes/passes.h"
#include "optimizer/pattern.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

using namespace pattern;

/// The parts of sqrt(mean((x - mean(x))^2) + epsilon), which every spelling of a layer normalization has.
struct Deviation {
  Wildcard x, centred, epsilon;
  Wildcard mean, variance;

  Pattern pattern() const {
    const Pattern difference = named(centred, binary(BinaryKind::kSub, x, named(mean, mean_of(x))));
    const Pattern mean_square = named(variance, mean_of(binary(BinaryKind::kMul, difference, centred)));
    return unary(UnaryKind::kSqrt, binary(BinaryKind::kAdd, mean_square, epsilon));
  }

  /// The operator that a match stands for. `other_mean` is the one that is taken off x outside the deviation.
  std::optional<Normalize> normalization(const Rewriter& rw, const Match& match, const Wildcard& other_mean) const {
    const auto axes_of = [&](const Wildcard& reduced) { return rw.producer(match[reduced])->as<Reduce>()->axes; };
    const auto has_same_axes = [&](const Wildcard& reduced) {
      return axes_of(reduced).first == axes_of(mean).first && axes_of(reduced).count == axes_of(mean).count;
    };
    const std::optional<float> guard = rw.scalar_value(match[epsilon]);
    if (!guard || !has_same_axes(variance) || !has_same_axes(other_mean)) return std::nullopt;
    return Normalize{.axes = axes_of(mean), .epsilon = *guard};
  }
};

/// (x - mean) / deviation, or the same with a reciprocal.
ValueId fuse_quotient(Rewriter& rw, const Node& node) {
  const Deviation deviation;
  const Wildcard mean;
  const Pattern centred = binary(BinaryKind::kSub, deviation.x, named(mean, mean_of(deviation.x)));
  const Pattern reciprocal = unary(UnaryKind::kReciprocal, deviation.pattern());
  for (const Pattern& form :
       {binary(BinaryKind::kDiv, centred, deviation.pattern()), binary(BinaryKind::kMul, centred, reciprocal),
        binary(BinaryKind::kMul, reciprocal, centred)}) {
    const std::optional<Match> found = match(rw, node, form);
    if (!found || rw.shape((*found)[deviation.x]) != rw.shape(node.output())) continue;
    const std::optional<Normalize> op = deviation.normalization(rw, *found, mean);
    if (!op) continue;
    rw.absorb(*rw.producer((*found)[mean]));
    return rw.add(*op, {(*found)[deviation.x]});
  }
  return kAbsent;
}

/// TensorFlow's form: x * factor + (shift - mean * factor), where factor = gain / deviation.
ValueId fuse_distributed(Rewriter& rw, const Node& node) {
  const Deviation deviation;
  const Wildcard mean;
  const Wildcard factor;
  const Wildcard gain;
  const Wildcard shift;
  const Pattern gain_over_deviation =
      named(factor, binary(BinaryKind::kMul, unary(UnaryKind::kReciprocal, deviation.pattern()), gain));
  const Pattern offset =
      binary(BinaryKind::kSub, shift, binary(BinaryKind::kMul, named(mean, mean_of(deviation.x)), factor));
  const std::optional<Match> found =
      match(rw, node, binary(BinaryKind::kAdd, binary(BinaryKind::kMul, deviation.x, gain_over_deviation), offset));
  const std::optional<Normalize> op = found ? deviation.normalization(rw, *found, mean) : std::nullopt;
  if (!op) return kAbsent;
  rw.absorb(*rw.producer((*found)[mean]));
  const ValueId normalized = rw.add(*op, {(*found)[deviation.x]});
  const ValueId scaled = rw.binary(BinaryKind::kMul, normalized, (*found)[gain]);
  return rw.binary(BinaryKind::kAdd, scaled, (*found)[shift]);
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
    const TensorType& result = rw.type(node.output());
    if (node.as<Binary>() == nullptr || !result.is_real() || result.is_quantized()) return kAbsent;
    const ValueId fused = fuse_quotient(rw, node);
    return fused != kAbsent ? fused : fuse_distributed(rw, node);
  });
}

bool fuse_normalization_affine(Graph& graph) { return rewrite(graph, fuse_gain_or_shift); }

}  // namespace omf::passes
