#include "optimizer/formula.h"

#include <cmath>

namespace omf {
namespace {

using MaybeFormula = std::optional<Formula>;

/// Does to formulas what operators do to numbers. The result is nothing where it would be no Formula.
class Algebra {
 public:
  explicit Algebra(Domain domain) : domain_(domain) {}

  MaybeFormula apply(const Node& node, const std::vector<Formula>& in) const {
    if (const auto* op = node.as<Unary>()) return unary(op->function, in[0]);
    if (const auto* op = node.as<Binary>()) return binary(op->kind, in[0], in[1]);
    const std::optional<double> condition = in[0].value.multiple_of(1);
    if (node.as<Where>() == nullptr || !condition) return std::nullopt;
    return *condition != 0 ? in[1] : in[2];
  }

 private:
  /// A polynomial of two formulas, which must not make different calls.
  static MaybeFormula combined(const Polynomial& value, const Formula& a, const Formula& b) {
    if (a.call && b.call && a.call != b.call) return std::nullopt;
    return Formula{.value = value, .call = a.call ? a.call : b.call};
  }

  static MaybeFormula call_of(UnaryKind function, const Formula& argument) {
    if (argument.call) return std::nullopt;
    return Formula{.value = Polynomial::of(Polynomial::kCall), .call = {{function, argument.value}}};
  }

  /// A number with the sign that `value` has on the whole domain, if it has one sign there.
  std::optional<double> sign_of(const Polynomial& value) const {
    if (const auto constant = value.multiple_of(1)) return constant;
    const std::optional<double> slope = value.multiple_of(Polynomial::of(Polynomial::kInput));
    if (!slope || domain_ == Domain::kAll) return std::nullopt;
    return domain_ == Domain::kNegative ? -*slope : *slope;
  }

  /// a < b ? if_less : otherwise
  MaybeFormula if_less(const Formula& a, const Formula& b, const Formula& less, const Formula& otherwise) const {
    const std::optional<double> sign = sign_of(a.value - b.value);
    if (!sign || !combined(0, a, b)) return std::nullopt;
    return *sign < 0 ? less : otherwise;
  }

  static Formula scaled(const Formula& x, double factor, double offset = 0) {
    return {.value = x.value * factor + offset, .call = x.call};
  }

  MaybeFormula clip(const Formula& x, double lowest, double highest) const {
    if (std::isinf(highest) && std::isfinite(lowest)) return binary(BinaryKind::kMax, x, {lowest});
    if (std::isinf(lowest) && std::isfinite(highest)) return binary(BinaryKind::kMin, x, {highest});
    const double width = highest - lowest;
    if (!std::isfinite(width) || width <= 0) return std::nullopt;
    const MaybeFormula unit = call_of(UnaryKind::kClip, scaled(x, 1 / width, -lowest / width));
    if (!unit) return std::nullopt;
    return scaled(*unit, width, lowest);
  }

  static MaybeFormula reciprocal(const Formula& x) {
    if (const auto constant = x.value.multiple_of(1); constant && *constant != 0) return Formula{1 / *constant};
    // 1 / (1 + exp(u)) is sigmoid(-u).
    const bool is_one_plus_exp =
        x.call && x.call->function == UnaryKind::kExp && x.value == Polynomial::of(Polynomial::kCall) + 1;
    if (!is_one_plus_exp) return std::nullopt;
    return call_of(UnaryKind::kSigmoid, {x.call->argument * -1});
  }

  MaybeFormula unary(const Activation& function, const Formula& x) const {
    switch (function.kind) {
      case UnaryKind::kNeg:
        return scaled(x, -1);
      case UnaryKind::kAbs:
        return if_less(x, {0}, scaled(x, -1), x);
      case UnaryKind::kLeakyRelu:
        return if_less(x, {0}, scaled(x, function.alpha), x);
      case UnaryKind::kClip:
        return clip(x, function.alpha, function.beta);
      case UnaryKind::kHardSigmoid:
        return clip(scaled(x, function.alpha, function.beta), 0, 1);
      case UnaryKind::kReciprocal:
        return reciprocal(x);
      case UnaryKind::kSigmoid:
      case UnaryKind::kTanh:
      case UnaryKind::kErf:
      case UnaryKind::kExp:
        return call_of(function.kind, x);
      default:
        return std::nullopt;
    }
  }

  MaybeFormula binary(BinaryKind kind, const Formula& a, const Formula& b) const {
    switch (kind) {
      case BinaryKind::kAdd:
        return combined(a.value + b.value, a, b);
      case BinaryKind::kSub:
        return combined(a.value - b.value, a, b);
      case BinaryKind::kMul:
        return combined(a.value * b.value, a, b);
      case BinaryKind::kDiv: {
        const MaybeFormula inverse = reciprocal(b);
        return inverse ? binary(BinaryKind::kMul, a, *inverse) : std::nullopt;
      }
      case BinaryKind::kMin:
        return if_less(a, b, a, b);
      case BinaryKind::kMax:
        return if_less(a, b, b, a);
      case BinaryKind::kLess:
        return if_less(a, b, {1}, {0});
      case BinaryKind::kLessOrEqual:
        return if_less(b, a, {0}, {1});
      default:
        return std::nullopt;
    }
  }

  Domain domain_;
};

}  // namespace

ElementwiseExpression::ElementwiseExpression(const Builder& builder, const Node& root)
    : builder_(builder), shape_(builder.shape(root.output())), can_grow_(take(root)) {}

bool ElementwiseExpression::grow() {
  constexpr size_t kMostNodes = 12;  // The longest known spelling, of GELU with tanh, has 9.
  if (!can_grow_ || nodes_.size() == kMostNodes || inputs_.empty()) return false;
  // The latest first, so that every node is taken after all its readers.
  const auto latest = std::ranges::max_element(inputs_, {}, [&](ValueId id) { return builder_.position(id); });
  const Node* node = builder_.producer(*latest);
  inputs_.erase(latest);
  can_grow_ = node != nullptr && take(*node);
  return can_grow_;
}

ValueId ElementwiseExpression::input() const {
  const bool has_one = inputs_.size() == 1 && builder_.type(inputs_[0]) == TensorType{DType::kFloat32, shape_};
  return has_one ? inputs_[0] : kAbsent;
}

bool ElementwiseExpression::take(const Node& node) {
  const TensorType& result = builder_.type(node.output());
  const bool computes_on_floats = builder_.type(node.inputs.back()).is_real();
  const bool is_plain = node.fused_activation().is_identity() && !result.is_quantized();
  if (!is_elementwise(node.op) || !computes_on_floats || !is_plain || result.shape != shape_) return false;
  nodes_.push_back(&node);
  return std::ranges::all_of(node.inputs, [&](ValueId id) { return take_operand(id); });
}

bool ElementwiseExpression::take_operand(ValueId id) {
  if (const std::optional<float> scalar = builder_.scalar_value(id)) return std::isfinite(*scalar);
  if (builder_.graph().constant(id) != nullptr) {
    if (!builder_.type(id).is_real() || (parameter_ != kAbsent && parameter_ != id)) return false;
    parameter_ = id;
  } else if (std::ranges::count(inputs_, id) == 0) {
    inputs_.push_back(id);
  }
  return true;
}

std::optional<Formula> ElementwiseExpression::formula(Domain domain) const {
  std::map<ValueId, Formula> known;
  known[input()].value = domain == Domain::kZero ? 0 : Polynomial::of(Polynomial::kInput);
  known[parameter_].value = Polynomial::of(Polynomial::kParameter);
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    std::vector<Formula> operands;
    for (const ValueId id : (*node)->inputs) {
      operands.push_back(known.contains(id) ? known.at(id) : Formula{builder_.scalar_value(id).value()});
    }
    MaybeFormula result = Algebra(domain).apply(**node, operands);
    if (!result) return std::nullopt;
    known[(*node)->output()] = std::move(*result);
  }
  return known.at(nodes_.front()->output());
}

}  // namespace omf
