// Exporters spell one function in many ways, so functions are recognized by their values and not by their form: a small
// elementwise expression of one tensor is evaluated across the number line and compared with each known activation.

#include <array>
#include <map>
#include <numbers>

#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

constexpr size_t kMostNodes = 12;
constexpr double kTolerance = 1e-5;  // Exporters round constants such as 1/6 and sqrt(2/pi) to float.

std::optional<double> apply(const Activation& f, double x) {
  const auto hard_sigmoid = [x](double slope, double offset) { return std::clamp(slope * x + offset, 0.0, 1.0); };
  switch (f.kind) {
    case UnaryKind::kClip:
      return std::min<double>(std::max<double>(x, f.alpha), f.beta);
    case UnaryKind::kLeakyRelu:
      return x < 0 ? f.alpha * x : x;
    case UnaryKind::kHardSigmoid:
      return hard_sigmoid(f.alpha, f.beta);
    case UnaryKind::kHardSwish:
      return x * hard_sigmoid(1.0 / 6, 0.5);
    case UnaryKind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case UnaryKind::kSilu:
      return x / (1 + std::exp(-x));
    case UnaryKind::kTanh:
      return std::tanh(x);
    case UnaryKind::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case UnaryKind::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case UnaryKind::kErf:
      return std::erf(x);
    case UnaryKind::kExp:
      return std::exp(x);
    case UnaryKind::kReciprocal:
      return 1 / x;
    case UnaryKind::kNeg:
      return -x;
    case UnaryKind::kAbs:
      return std::fabs(x);
    default:
      return std::nullopt;
  }
}

std::optional<double> apply(BinaryKind kind, double a, double b) {
  switch (kind) {
    case BinaryKind::kAdd:
      return a + b;
    case BinaryKind::kSub:
      return a - b;
    case BinaryKind::kMul:
      return a * b;
    case BinaryKind::kDiv:
      return a / b;
    case BinaryKind::kMin:
      return std::min(a, b);
    case BinaryKind::kMax:
      return std::max(a, b);
    case BinaryKind::kLess:
      return a < b;
    case BinaryKind::kLessOrEqual:
      return a <= b;
    default:
      return std::nullopt;
  }
}

/// The elementwise nodes that lead to a root, grown backward one at a time.
class Expression {
 public:
  Expression(const Rewriter& rw, const Node& root) : rw_(rw), shape_(rw.shape(root.output())) { valid_ = take(root); }

  /// Takes in the latest computed operand. False when the expression can grow no further.
  bool grow() {
    if (!valid_ || nodes_.size() == kMostNodes || sources_.empty()) return false;
    const auto latest = std::ranges::max_element(sources_, [&](ValueId a, ValueId b) { return rw_.is_later(b, a); });
    const Node* node = rw_.producer(*latest);
    sources_.erase(latest);
    return node != nullptr && take(*node);
  }

  /// The one tensor that it is a function of, if there is just one.
  ValueId source() const {
    return sources_.size() == 1 && rw_.type(sources_[0]) == TensorType{DType::kFloat32, shape_} ? sources_[0] : kAbsent;
  }
  /// Its one constant that is not a scalar, which may be the slopes of a PRelu.
  ValueId parameter() const { return parameter_; }
  const std::vector<const Node*>& nodes() const { return nodes_; }

  double operator()(double x, double parameter = 0) const {
    std::array<double, kMostNodes> results{};
    const auto value = [&](ValueId id) -> double {
      for (size_t index = 0; index < nodes_.size(); ++index) {
        if (nodes_[index]->output() == id) return results[index];
      }
      return id == sources_[0] ? x : id == parameter_ ? parameter : scalars_.at(id);
    };
    for (size_t index = nodes_.size(); index-- > 0;) {
      const Node& node = *nodes_[index];
      const double a = value(node.inputs[0]);
      if (const auto* unary = node.as<Unary>()) results[index] = *apply(unary->function, a);
      if (const auto* binary = node.as<Binary>()) results[index] = *apply(binary->kind, a, value(node.inputs[1]));
      if (node.as<Where>() != nullptr) results[index] = value(node.inputs[a != 0 ? 1 : 2]);
    }
    return results[0];
  }

  bool equals(const Activation& function, double parameter = 0) const {
    const bool bounded = function.kind == UnaryKind::kSigmoid || function.kind == UnaryKind::kHardSigmoid;
    const auto agrees_at = [&](double x) {
      return std::fabs((*this)(x, parameter) - *apply(function, x)) <= kTolerance * (bounded ? 1 : std::fabs(x));
    };
    const auto agrees_around = [&](double x) { return !std::isfinite(x) || (agrees_at(x) && agrees_at(-x)); };
    for (int eighth = 64; eighth >= 0; --eighth) {
      if (!agrees_around(eighth / 8.0) || !agrees_around(std::exp2(eighth - 24))) return false;
    }
    // A kink can only be near one of the constants.
    return std::ranges::all_of(scalars_, [&](const auto& scalar) { return agrees_around(scalar.second); });
  }

 private:
  bool take(const Node& node) {
    const auto* unary = node.as<Unary>();
    const auto* binary = node.as<Binary>();
    const bool known =
        (unary != nullptr && apply(unary->function, 1)) || node.as<Where>() != nullptr ||
        (binary != nullptr && node.is(binary->kind) && apply(binary->kind, 1, 1) && rw_.type(node.inputs[0]).is_real());
    if (!known || rw_.shape(node.output()) != shape_ || rw_.type(node.output()).is_quantized()) return false;
    nodes_.push_back(&node);
    return std::ranges::all_of(node.inputs, [&](ValueId id) { return take_operand(id); });
  }

  bool take_operand(ValueId id) {
    if (const auto scalar = rw_.scalar_value(id)) {
      scalars_[id] = *scalar;
    } else if (rw_.graph().constant(id) != nullptr) {
      if (!rw_.type(id).is_real() || (parameter_ != kAbsent && parameter_ != id)) return false;
      parameter_ = id;
    } else if (std::ranges::find(sources_, id) == sources_.end()) {
      sources_.push_back(id);
    }
    return true;
  }

  const Rewriter& rw_;
  const Shape& shape_;
  bool valid_;
  std::vector<const Node*> nodes_;  ///< The root first.
  std::vector<ValueId> sources_;
  std::map<ValueId, float> scalars_;
  ValueId parameter_ = kAbsent;
};

std::optional<Activation> recognize(const Expression& f) {
  using enum UnaryKind;
  constexpr double kStep = 1.0 / 64;
  const Activation hard_sigmoid{kHardSigmoid, static_cast<float>((f(kStep) - f(0)) / kStep), static_cast<float>(f(0))};
  for (const Activation& candidate :
       {Activation{kHardSwish}, {kSilu}, {kGelu}, {kGeluTanh}, {kSigmoid}, {kLeakyRelu, static_cast<float>(-f(-1))}}) {
    if (f.equals(candidate)) return candidate;
  }
  // A function that is nearly constant would pass for a flat one.
  if (hard_sigmoid.alpha > 0.01F && f.equals(hard_sigmoid)) return hard_sigmoid;
  return std::nullopt;
}

/// 1 or -1 if the expression is a PRelu whose slopes are that multiple of its parameter, otherwise 0.
float prelu_sign(const Expression& f) {
  for (const float sign : {1.0F, -1.0F}) {
    const auto fits = [&](float slope) { return f.equals({UnaryKind::kLeakyRelu, sign * slope}, slope); };
    if (fits(0.25F) && fits(-0.75F) && fits(64) && fits(-64)) return sign;
  }
  return 0;
}

ValueId fuse_activation(Rewriter& rw, const Node& root) {
  if (!rw.type(root.output()).is_real()) return kAbsent;
  for (Expression f(rw, root); f.grow();) {
    if (f.source() == kAbsent) continue;
    const auto function = f.parameter() == kAbsent ? recognize(f) : std::nullopt;
    const float sign = f.parameter() == kAbsent ? 0 : prelu_sign(f);
    if (!function && sign == 0) continue;
    for (const Node* node : f.nodes()) rw.absorb(*node);
    if (function) return rw.add(Unary{*function}, {f.source()});
    return rw.binary(BinaryKind::kPRelu, f.source(), rw.binary(BinaryKind::kMul, f.parameter(), rw.scalar(sign)));
  }
  return kAbsent;
}

}  // namespace

bool fuse_activations(Graph& graph) { return rewrite(graph, fuse_activation); }

}  // namespace omf::passes
