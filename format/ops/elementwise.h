#pragma once

#include <limits>

#include "format/ops/common.h"

namespace omf {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

enum class UnaryKind : uint8_t {
  kIdentity,
  kClip,         ///< min(max(x, alpha), beta)
  kLeakyRelu,    ///< x < 0 ? alpha * x : x
  kHardSigmoid,  ///< clip(alpha * x + beta, 0, 1)
  kHardSwish,
  kSigmoid,
  kSilu,
  kTanh,
  kGelu,
  kGeluTanh,
  kErf,
  kExp,
  kSqrt,
  kReciprocal,
  kNeg,
  kAbs,
  kElu,  ///< x < 0 ? alpha * (exp(x) - 1) : x
  kSoftplus,
  kLog,
  kSin,
  kCos,
  kFloor,
  kCeil,
  kRound,
  kSign,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kLast = kAtanh,
};

const char* name_of(UnaryKind kind);

/// A function of one number, alone in a Unary or fused behind another operator.
struct Activation {
  UnaryKind kind = UnaryKind::kIdentity;
  float alpha = 0, beta = 0;

  static Activation clip(float lowest, float highest) { return {UnaryKind::kClip, lowest, highest}; }
  static Activation relu() { return clip(0, kInfinity); }

  bool is_identity() const { return kind == UnaryKind::kIdentity; }
  /// Whether a layer or a Binary may carry it.
  bool fusable() const;
  /// Whether f(s * x) == s * f(x) for every s > 0.
  bool commutes_with_scaling() const;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("kind", self.kind)("alpha", self.alpha)("beta", self.beta);
  }
};

struct Unary {
  static constexpr const char* kName = "Unary";
  static constexpr Traits kTraits{
      QuantRule::kAny, CostRule::kMemoryTraffic, AxisRule::kElementwise, {OperandRole::kData}};
  Activation function;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("function", self.function);
  }
  Types infer(const Operands& in) const;
  ValueRule value_rule(const Operands& in) const;
  PrecisionNeed precision_need(size_t operand) const;
};

enum class BinaryKind : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,  ///< Integers round toward zero.
  kMin,
  kMax,
  kPRelu,  ///< a < 0 ? a * b : a
  kPow,
  kMod,   ///< Takes the sign of b.
  kFmod,  ///< Takes the sign of a.
  kEqual,
  kLess,
  kLessOrEqual,
  kLast = kLessOrEqual,
};

const char* name_of(BinaryKind kind);
/// Whether a op b is b op a.
bool commutes(BinaryKind kind);

/// activation(a op b), with NumPy broadcasting. On bool, Min is "and" and Max is "or".
struct Binary {
  static constexpr const char* kName = "Binary";
  static constexpr Traits kTraits{
      QuantRule::kAny, CostRule::kMemoryTraffic, AxisRule::kElementwise, {OperandRole::kData}};
  BinaryKind kind = BinaryKind::kAdd;
  Activation activation;

  /// Whether its result is bool, whatever its operands are.
  bool compares() const;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("kind", self.kind)("activation", self.activation);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  PrecisionNeed precision_need(size_t operand) const;
};

/// condition ? a : b, with NumPy broadcasting.
struct Where : NoAttributes {
  static constexpr const char* kName = "Where";
  static constexpr Traits kTraits{
      QuantRule::kNever, CostRule::kMemoryTraffic, AxisRule::kElementwise, {OperandRole::kData}};
  static Types infer(const Operands& in);
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

/// Changes the element type.
struct Cast {
  static constexpr const char* kName = "Cast";
  static constexpr Traits kTraits{
      QuantRule::kNever, CostRule::kMemoryTraffic, AxisRule::kElementwise, {OperandRole::kData}};
  DType to = DType::kFloat32;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("to", self.to);
  }
  Types infer(const Operands& in) const { return {{to, in.only().shape}}; }
  ValueRule value_rule(const Operands& in) const;
  PrecisionNeed precision_need(size_t operand) const;
};

/// Takes the int8 or uint8 elements of a port as a quantized tensor, or the reverse. An int8 is 128 lower.
struct Reinterpret {
  static constexpr const char* kName = "Reinterpret";
  static constexpr Traits kTraits{QuantRule::kAny, CostRule::kMemoryTraffic, AxisRule::kMixed, {OperandRole::kData}};
  DType to = DType::kFloat32;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("to", self.to);
  }
  Types infer(const Operands& in) const { return {{to, in.only().shape}}; }
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

/// Keeps the values and changes the encoding to that of its result: quantizes, dequantizes or requantizes.
struct Convert : NoAttributes {
  static constexpr const char* kName = "Convert";
  static constexpr Traits kTraits{
      QuantRule::kAny, CostRule::kMemoryTraffic, AxisRule::kElementwise, {OperandRole::kData}};
  static Types infer(const Operands& in);
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

}  // namespace omf
