#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

namespace omf {

constexpr float kHalfMax = 65504.0F;
constexpr float kHalfSmallestNormal = 0x1p-14F;

template <class To, class From>
To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

/// Widens IEEE 754 binary16.
inline float half_to_float(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t shifted = (half & 0x7FFFU) << 13;
  if ((half & 0x7C00U) == 0x7C00U) return bit_cast<float>(sign | 0x7F800000U | shifted);
  if ((half & 0x7C00U) == 0) return bit_cast<float>(sign | bit_cast<uint32_t>(0x1p-24F * (half & 0x3FFU)));
  return bit_cast<float>(sign | (shifted + (112U << 23)));
}

/// Rounds to the nearest binary16, ties to even. Values too large become infinite.
inline uint16_t float_to_half(float value) {
  const uint32_t sign = (bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const uint32_t magnitude = bit_cast<uint32_t>(value) & 0x7FFFFFFFU;
  if (std::isnan(value)) return sign | 0x7E00U;
  if (std::fabs(value) >= 65520.0F) return sign | 0x7C00U;
  // The last bit of a float near 0.5 is worth one subnormal step, so the addition does the rounding.
  if (std::fabs(value) < 0x1p-14F) return sign | (bit_cast<uint32_t>(std::fabs(value) + 0.5F) & 0x7FFU);
  return sign | ((magnitude + 0xFFFU + ((magnitude >> 13) & 1U) - (112U << 23)) >> 13);
}

}  // namespace omf
