// Near zero, the result of a layer with weights of both signs is rounding noise, and FP16 may as well flush it. But an
// energy of 1e-9 or a probability of 1e-9 means what it says, and a logarithm or a division brings it back to full
// size. Samples seldom show this (the silent frame, the row of zeros), so it is worked out from the graph: forward,
// which tensors can hold such values; then backward from each operand that needs them, to where they arise.

#include <cmath>

#include "format/half.h"
#include "optimizer/fp16/rules.h"
#include "optimizer/storage.h"

namespace omf::fp16 {
namespace {

/// What is known of a tensor without running the graph.
struct Extremes {
  float lowest = -kInfinity;  ///< No value is below it.
  bool has_tiny = false;      ///< Values too small for FP16 may carry meaning.
  bool may_overflow = false;  ///< Moderate inputs, of a few hundred, may take it beyond FP16.
  bool is_inherited = true;   ///< The producer passes those on from its operands, and does not create them.

  /// Whatever is above a floor that FP16 holds is not tiny.
  Extremes with_floor(float floor) const {
    Extremes result = *this;
    result.lowest = floor;
    if (floor >= kHalfSmallestNormal) result.has_tiny = false;
    return result;
  }
};

constexpr Extremes kDecaysToZero{.lowest = 0, .has_tiny = true, .is_inherited = false};
/// What is tiny here is the distance from 1 or -1, which a sum or a difference brings out.
constexpr Extremes kSaturates{.lowest = -1, .has_tiny = true, .is_inherited = false};
constexpr Extremes kSpansAllMagnitudes{.lowest = 0, .has_tiny = true, .may_overflow = true, .is_inherited = false};

bool is_tiny(float value) { return value != 0 && std::fabs(value) < kHalfSmallestNormal; }

Extremes of_constant(const Tensor& constant) {
  const std::vector<float> values = constant.to_floats();
  if (values.empty()) return {};
  // Among values of both signs, a tiny one is chance. Among floors, it is the floor of its channel.
  const float lowest = std::ranges::min(values);
  return {.lowest = lowest,
          .has_tiny = lowest >= 0 ? std::ranges::any_of(values, is_tiny) : std::ranges::all_of(values, is_tiny)};
}

Extremes of_sum(const Extremes& a, const Extremes& b) {
  const Extremes both{.has_tiny = a.has_tiny || b.has_tiny, .may_overflow = a.may_overflow || b.may_overflow};
  return both.with_floor(a.lowest + b.lowest);
}

Extremes of_product(const Extremes& a, const Extremes& b) {
  const bool is_non_negative = a.lowest >= 0 && b.lowest >= 0;
  return of_sum({.has_tiny = a.has_tiny, .may_overflow = a.may_overflow}, b)
      .with_floor(is_non_negative ? a.lowest * b.lowest : -kInfinity);
}

Extremes of_function(const Activation& function, Extremes x) {
  switch (function.kind) {
    case UnaryKind::kIdentity:
      return x;
    case UnaryKind::kClip:
      x.has_tiny |= is_tiny(function.alpha);
      x.may_overflow &= std::isinf(function.beta);
      return x.with_floor(std::min(std::max(x.lowest, function.alpha), function.beta));
    case UnaryKind::kAbs:
      return x.with_floor(std::max(x.lowest, 0.0F));
    case UnaryKind::kSqrt:
      x.may_overflow = false;
      return x.with_floor(std::sqrt(std::max(x.lowest, 0.0F)));
    case UnaryKind::kSigmoid:
    case UnaryKind::kSoftplus:
      return kDecaysToZero;
    case UnaryKind::kTanh:
    case UnaryKind::kErf:
    case UnaryKind::kCos:
      return kSaturates;
    case UnaryKind::kNeg:
      return x.with_floor(-kInfinity);
    case UnaryKind::kExp:
      return kSpansAllMagnitudes;
    default:
      return {};
  }
}

class TinyValues {
 public:
  explicit TinyValues(Guard& guard)
      : guard_(guard), graph_(guard.graph), known_(graph_.values.size()), visited_(known_.size()) {
    for (const Port& port : graph_.inputs) known_[port.tensor] = {.has_tiny = true};  // It may be a power spectrum.
    for (const Node& node : graph_.nodes) {
      if (!guard_.is_activation(node.output())) continue;
      known_[node.output()] = of_result(node);
      // Real samples show an overflow, and guard_range() deals with it.
      if (guard_.has_real_samples) known_[node.output()].may_overflow = false;
    }
  }

  void protect_operand(Node& reader, ValueId operand) {
    if (!is_at_risk(operand)) return;
    const char* reason = known_[operand].has_tiny
                             ? "values too small for FP16 lead to a logarithm, a root or a division"
                             : "squares or exponentials may overflow FP16, and there are no samples to show otherwise";
    Guard::keep_in_fp32(reader, reason);
    std::vector<ValueId> waiting{operand};
    while (!waiting.empty()) {
      const ValueId id = waiting.back();
      waiting.pop_back();
      Node* producer = guard_.producer(id);
      if (producer == nullptr || !is_at_risk(id) || visited_[id]) continue;
      visited_[id] = true;
      Guard::keep_in_fp32(*producer, reason);
      if (known_[id].is_inherited) waiting.insert(waiting.end(), producer->inputs.begin(), producer->inputs.end());
    }
  }

  /// One over a tiny value is too large for FP16, so it stays in FP32 until it has met what it is to scale.
  void protect_inverses() {
    std::vector<bool> is_huge(known_.size());
    const auto reads_huge = [&](ValueId id) { return id != kAbsent && is_huge[id]; };
    const auto is_activation = [&](ValueId id) { return guard_.is_activation(id); };
    for (Node& node : guard_.graph.nodes) {
      is_huge[node.output()] = largest_inverse(node) > kHalfMax;
      if (std::ranges::none_of(node.inputs, reads_huge)) continue;
      Guard::keep_in_fp32(node, "it reads the inverse of a value that may be tiny, which overflows FP16");
      const bool only_rescales = node.is(BinaryKind::kMul) && std::ranges::count_if(node.inputs, is_activation) == 1;
      if (only_rescales || graph_.value_rule(node) != ValueRule::kComputed) is_huge[node.output()] = true;
    }
  }

 private:
  /// The most that 1 / x, c / x or a negative power of x can be, where x may be tiny. Otherwise 0.
  float largest_inverse(const Node& node) const {
    const auto largest_power = [&](ValueId base, float exponent) {
      const bool can_explode = exponent < 0 && guard_.is_activation(base) && known_[base].has_tiny;
      return can_explode ? std::pow(std::max(0.0F, known_[base].lowest), exponent) : 0.0F;
    };
    if (node.is(UnaryKind::kReciprocal)) return largest_power(node.inputs[0], -1);
    if (node.is(BinaryKind::kDiv) && graph_.constant(node.inputs[0]) != nullptr && guard_.is_activation(node.output()))
      return largest_magnitude(*graph_.constant(node.inputs[0])) * largest_power(node.inputs[1], -1);
    if (node.is(BinaryKind::kPow) && graph_.constant(node.inputs[1]) != nullptr)
      return largest_power(node.inputs[0], of(node.inputs[1]).lowest);
    return 0;
  }

  bool is_at_risk(ValueId id) const {
    return guard_.is_activation(id) && (known_[id].has_tiny || known_[id].may_overflow);
  }

  Extremes of(ValueId id) const {
    if (const Tensor* constant = graph_.constant(id)) return of_constant(*constant);
    Extremes found = known_[id];
    found.is_inherited = true;
    return found;
  }

  Extremes of_result(const Node& node) const {
    if (node.is_layer()) return of_layer(node);
    if (const auto* unary = node.as<Unary>()) return of_function(unary->function, of(node.inputs[0]));
    if (const auto* binary = node.as<Binary>()) return of_function(binary->activation, of_binary(node, binary->kind));
    if (const auto* softmax = node.as<Softmax>()) return softmax->logarithm ? Extremes{} : kDecaysToZero;
    if (node.as<Where>() != nullptr) return of_either(of(node.inputs[1]), of(node.inputs[2]));
    if (node.as<MatMul>() != nullptr) return of_product(of(node.inputs[0]), of(node.inputs[1]));
    if (graph_.value_rule(node) == ValueRule::kComputed) return {};

    Extremes result{.lowest = kInfinity};
    for (const ValueId id : node.inputs) {
      if (id != kAbsent && graph_.type(id).is_real()) result = of_either(result, of(id));
    }
    const bool keeps_floor = graph_.value_rule(node) == ValueRule::kCopied;
    return keeps_floor ? result : result.with_floor(result.lowest >= 0 ? 0 : -kInfinity);
  }

  static Extremes of_either(const Extremes& a, const Extremes& b) {
    return {.lowest = std::min(a.lowest, b.lowest),
            .has_tiny = a.has_tiny || b.has_tiny,
            .may_overflow = a.may_overflow || b.may_overflow};
  }

  Extremes of_binary(const Node& node, BinaryKind kind) const {
    const Extremes a = of(node.inputs[0]);
    const Extremes b = of(node.inputs[1]);
    switch (kind) {
      case BinaryKind::kAdd:
        return of_sum(a, b);
      case BinaryKind::kMul:
        return node.inputs[0] == node.inputs[1] ? kSpansAllMagnitudes : of_product(a, b);
      case BinaryKind::kDiv:
        return {.lowest = a.lowest >= 0 && b.lowest >= 0 ? 0 : -kInfinity, .has_tiny = a.has_tiny};
      case BinaryKind::kPow:
        return kSpansAllMagnitudes.with_floor(a.lowest >= 0 ? 0 : -kInfinity);
      case BinaryKind::kMin:
        return of_either(a, b);
      case BinaryKind::kMax:
        return of_either(a, b).with_floor(std::max(a.lowest, b.lowest));
      case BinaryKind::kSub:  // As in 1 - p, where p may be nearer to 1 than FP16 can be.
        return {.has_tiny = (a.has_tiny && a.lowest >= -1) || (b.has_tiny && b.lowest >= -1)};
      default:
        return {};
    }
  }

  Extremes of_layer(const Node& node) const {
    // A filter bank or an average has no negative weights, so it passes tiny energies on. Other layers drown them.
    const Extremes input = of(node.inputs[Layer::kInput]);
    const bool is_at_stake = input.has_tiny || input.may_overflow;
    const bool passes_on = is_at_stake && of(node.inputs[Layer::kWeights]).lowest >= 0;
    const Extremes bias = of(node.inputs[Layer::kBias]);
    // A guard that is added after a layer has been fused into its bias.
    const bool adds_guard = bias.has_tiny && bias.lowest > 0;
    Extremes result;
    if (passes_on) result = of_sum(of_product(input, {.lowest = 0}), bias);
    result.has_tiny |= adds_guard;
    if (node.input(Layer::kResidual) != kAbsent) result = of_sum(result, of(node.inputs[Layer::kResidual]));
    const bool is_inherited = passes_on || result.has_tiny;

    result = of_function(node.fused_activation(), result);
    const bool is_created_here = !result.is_inherited || !is_inherited;
    if (node.input(Layer::kGain) != kAbsent) result = of_product(result, of(node.inputs[Layer::kGain]));
    if (node.input(Layer::kShift) != kAbsent) result = of_sum(result, of(node.inputs[Layer::kShift]));
    result.is_inherited = !is_created_here;
    return result;
  }

  Guard& guard_;
  const Graph& graph_;
  std::vector<Extremes> known_;  ///< Per value.
  std::vector<bool> visited_;
};

}  // namespace

void guard_tiny_values(Guard& guard) {
  TinyValues values(guard);
  for (Node& node : guard.graph.nodes) {
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (node.precision_need(operand) == PrecisionNeed::kTinyValues)
        values.protect_operand(node, node.inputs[operand]);
    }
  }
  values.protect_inverses();
}

}  // namespace omf::fp16
