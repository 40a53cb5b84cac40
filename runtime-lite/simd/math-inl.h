#pragma once

// Activation functions. They use no fused multiply-add, so they give the same bits on every path.

#include "runtime-lite/simd/vector-inl.h"

namespace omf::simd {
namespace {

/// Horner's rule, with the constant term first.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return hn::Add(hn::Mul(polynomial(x, rest...), x), splat(constant));
  }
}

HWY_INLINE Floats power_of_two(Ints exponent) {
  return hn::BitCast(kF32, hn::ShiftLeft<23>(hn::Add(exponent, splat(127))));
}

HWY_INLINE Floats exponential(Floats x) {
  // Results below this would be subnormal, which is slow and never matters.
  const Floats smallest = splat(-87.0F);
  const Floats bounded = clamp(x, smallest, splat(89.0F));
  const Ints twos =
      round_to_steps(hn::Mul(bounded, splat(1.44269504F)), splat(-128.0F), splat(128.0F), rounding_offset(0));
  // ln 2 in two parts, the first exact in few bits.
  const Floats rest = hn::Sub(hn::Sub(bounded, hn::Mul(to_floats(twos), splat(0.693359375F))),
                              hn::Mul(to_floats(twos), splat(-2.12194440e-4F)));
  const Floats series = polynomial(rest, 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720);
  const Ints half = hn::ShiftRight<1>(twos);
  const Floats result = hn::Mul(hn::Mul(series, power_of_two(half)), power_of_two(hn::Sub(twos, half)));
  return hn::IfThenZeroElse(hn::Lt(x, smallest), result);
}

HWY_INLINE Floats sigmoid(Floats x) { return divide(splat(1.0F), hn::Add(splat(1.0F), exponential(hn::Neg(x)))); }

/// Near zero the closed forms of tanh and erf cancel, so a Taylor series takes over.
HWY_INLINE Floats near_zero_or(Floats x, Floats series, Floats magnitude) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.25F)), hn::Mul(x, series), hn::CopySign(magnitude, x));
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats decay = exponential(hn::Mul(hn::Abs(x), splat(-2.0F)));
  const Floats series = polynomial(hn::Mul(x, x), 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return near_zero_or(x, series, divide(hn::Sub(splat(1.0F), decay), hn::Add(splat(1.0F), decay)));
}

/// 1 - erf(|x|), by Abramowitz and Stegun's formula 7.1.26.
HWY_INLINE Floats error_tail(Floats x) {
  const Floats t = divide(splat(1.0F), polynomial(hn::Abs(x), 1.0F, 0.3275911F));
  const Floats series = polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  return hn::Mul(hn::Mul(series, t), exponential(hn::Neg(hn::Mul(x, x))));
}

HWY_INLINE Floats error_function(Floats x) {
  constexpr float kSlope = 1.12837917F;
  const Floats series = polynomial(hn::Mul(x, x), kSlope, -kSlope / 3, kSlope / 10, -kSlope / 42);
  return near_zero_or(x, series, hn::Sub(splat(1.0F), error_tail(x)));
}

HWY_INLINE Floats gelu(Floats x) {
  const Floats tail = hn::Mul(error_tail(hn::Mul(x, splat(0.70710678F))), splat(0.5F));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0.0F)), tail, hn::Sub(splat(1.0F), tail)));
}

HWY_INLINE Floats hard_sigmoid(Floats x, float slope, float offset) {
  return clamp(polynomial(x, offset, slope), splat(0.0F), splat(1.0F));
}

HWY_INLINE Floats hard_swish(Floats x) { return hn::Mul(x, hard_sigmoid(x, 1.0F / 6, 0.5F)); }

HWY_INLINE Floats leaky_relu(Floats x, Floats slope) {
  return hn::IfThenElse(hn::Lt(x, splat(0.0F)), hn::Mul(x, slope), x);
}

/// Calls `use` with the activation as a function of one vector.
template <class Use>
HWY_INLINE void with_function(const Activation& activation, Use use) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.kind) {
    case UnaryKind::kClip:
      return use([=](Floats x) { return clamp(x, splat(alpha), splat(beta)); });
    case UnaryKind::kLeakyRelu:
      return use([=](Floats x) { return leaky_relu(x, splat(alpha)); });
    case UnaryKind::kHardSigmoid:
      return use([=](Floats x) { return hard_sigmoid(x, alpha, beta); });
    case UnaryKind::kHardSwish:
      return use([](Floats x) { return hard_swish(x); });
    case UnaryKind::kSigmoid:
      return use([](Floats x) { return sigmoid(x); });
    case UnaryKind::kSilu:
      return use([](Floats x) { return hn::Mul(x, sigmoid(x)); });
    case UnaryKind::kTanh:
      return use([](Floats x) { return hyperbolic_tangent(x); });
    case UnaryKind::kGelu:
      return use([](Floats x) { return gelu(x); });
    case UnaryKind::kGeluTanh:  // (1 + tanh(u)) / 2 is sigmoid(2u).
      return use([](Floats x) {
        return hn::Mul(x, sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), 1.5957691F, 0.071354816F))));
      });
    case UnaryKind::kErf:
      return use([](Floats x) { return error_function(x); });
    case UnaryKind::kExp:
      return use([](Floats x) { return exponential(x); });
    case UnaryKind::kSqrt:
      return use([](Floats x) { return square_root(x); });
    case UnaryKind::kReciprocal:
      return use([](Floats x) { return divide(splat(1.0F), x); });
    case UnaryKind::kNeg:
      return use([](Floats x) { return hn::Neg(x); });
    case UnaryKind::kAbs:
      return use([](Floats x) { return hn::Abs(x); });
    case UnaryKind::kElu:
      return use([=](Floats x) {
        return hn::IfThenElse(hn::Lt(x, splat(0.0F)), polynomial(exponential(x), -alpha, alpha), x);
      });
    default:
      return use([](Floats x) { return x; });
  }
}

}  // namespace
}  // namespace omf::simd
