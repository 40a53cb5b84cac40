// Recognizes activations that are written out in smaller operators, by their terms and constants; see formula.h.

#include <cmath>
#include <numbers>

#include "optimizer/formula.h"
#include "optimizer/gelu.h"
#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

/// An activation of the form `value`, where the call is function(argument).
struct Definition {
  UnaryKind kind;
  Polynomial value;
  Formula::Call call;
};

const std::vector<Definition>& gated_activations() {
  static const std::vector<Definition> definitions = [] {
    const Polynomial x = Polynomial::of(Polynomial::kInput);
    const Polynomial call = Polynomial::of(Polynomial::kCall);
    const Polynomial cubic = (x + x * x * x * kGeluTanhCubic) * kGeluTanhScale;
    return std::vector<Definition>{
        {UnaryKind::kSilu, x * call, {UnaryKind::kSigmoid, x}},
        {UnaryKind::kHardSwish, x * call, {UnaryKind::kClip, x * (1.0 / 6) + 0.5}},
        {UnaryKind::kGelu, x * (call + 1) * 0.5, {UnaryKind::kErf, x * (1 / std::numbers::sqrt2)}},
        {UnaryKind::kGeluTanh, x * (call + 1) * 0.5, {UnaryKind::kTanh, cubic}},
    };
  }();
  return definitions;
}

/// Sigmoid or HardSigmoid. Their bounds have to be exactly 0 and 1: one that is off by 1e-7 is there to guard a
/// logarithm.
std::optional<Activation> as_sigmoid(const Formula& formula) {
  const Polynomial x = Polynomial::of(Polynomial::kInput);
  const std::optional<double> height = formula.value.multiple_of(Polynomial::of(Polynomial::kCall));
  if (!height || static_cast<float>(*height) != 1) return std::nullopt;
  const auto& [function, argument] = *formula.call;
  if (function == UnaryKind::kSigmoid && argument == x) return Activation{UnaryKind::kSigmoid};

  const double offset = argument.constant_term();
  const std::optional<double> slope = (argument - offset).multiple_of(x);
  if (function != UnaryKind::kClip || !slope || *slope <= 0 || !std::isnormal(static_cast<float>(*slope)))
    return std::nullopt;
  return Activation{
      .kind = UnaryKind::kHardSigmoid, .alpha = static_cast<float>(*slope), .beta = static_cast<float>(offset)};
}

std::optional<Activation> as_activation(const ElementwiseExpression& expression) {
  const std::optional<Formula> formula = expression.formula(Domain::kAll);
  if (!formula || !formula->call) return std::nullopt;
  for (const Definition& definition : gated_activations()) {
    if (formula->call->function == definition.call.function &&
        formula->call->argument.equals_but_for_rounding(definition.call.argument) &&
        formula->value.equals_but_for_rounding(definition.value)) {
      return Activation{definition.kind};
    }
  }
  return as_sigmoid(*formula);
}

/// For an expression that is x from zero on, and slope * parameter * x below: that slope. The parameter may be absent.
std::optional<float> negative_slope(const ElementwiseExpression& expression) {
  const Polynomial x = Polynomial::of(Polynomial::kInput);
  const std::optional<Formula> positive = expression.formula(Domain::kPositive);
  if (!positive || !positive->value.equals_but_for_rounding(x)) return std::nullopt;
  const std::optional<Formula> zero = expression.formula(Domain::kZero);
  const std::optional<Formula> negative = expression.formula(Domain::kNegative);
  if (!zero || zero->value != 0 || !negative) return std::nullopt;
  const bool has_parameter = expression.parameter() != kAbsent;
  return negative->value.multiple_of(has_parameter ? x * Polynomial::of(Polynomial::kParameter) : x);
}

ValueId fuse_spelled_activation(Rewriter& rw, const Node& root) {
  if (!rw.type(root.output()).is_real()) return kAbsent;
  ElementwiseExpression expression(rw, root);
  while (expression.grow()) {
    const ValueId x = expression.input();
    if (x == kAbsent) continue;
    const std::optional<Activation> activation = as_activation(expression);
    const std::optional<float> slope = negative_slope(expression);
    if (!activation && !slope) continue;

    for (const Node* node : expression.nodes()) rw.absorb(*node);
    if (activation) return rw.add(Unary{*activation}, {x});
    if (expression.parameter() == kAbsent) return rw.unary(UnaryKind::kLeakyRelu, x, *slope);
    return rw.binary(BinaryKind::kPRelu, x, rw.binary(BinaryKind::kMul, expression.parameter(), rw.scalar(*slope)));
  }
  return kAbsent;
}

}  // namespace

bool fuse_activations(Graph& graph) { return rewrite(graph, fuse_spelled_activation); }

}  // namespace omf::passes
