#pragma once

// Routines that map arrays to arrays.

#include "runtime-lite/simd/math-inl.h"

namespace omf::simd {
namespace {

inline void binary(BinaryKind kind, const float* a, const float* b, float* out, int64_t count) {
  const auto map = [=](auto function) {
    for (int64_t i = 0; i < count; i += kLanes) store(function(load(a + i), load(b + i)), out + i, count - i);
  };
  const auto first_if = [](auto wins, Floats x, Floats y) { return hn::IfThenElse(hn::Or(wins, hn::IsNaN(x)), x, y); };
  switch (kind) {
    case BinaryKind::kAdd:
      return map([](Floats x, Floats y) { return hn::Add(x, y); });
    case BinaryKind::kSub:
      return map([](Floats x, Floats y) { return hn::Sub(x, y); });
    case BinaryKind::kMul:
      return map([](Floats x, Floats y) { return hn::Mul(x, y); });
    case BinaryKind::kDiv:
      return map([](Floats x, Floats y) { return hn::Div(x, y); });
    case BinaryKind::kMin:
      return map([=](Floats x, Floats y) { return first_if(hn::Lt(x, y), x, y); });
    case BinaryKind::kMax:
      return map([=](Floats x, Floats y) { return first_if(hn::Gt(x, y), x, y); });
    default:
      return map([](Floats x, Floats y) { return leaky_relu(x, y); });
  }
}

inline void shift_and_scale(const float* in, float offset, float factor, float* out, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::Mul(hn::Add(load(in + i), splat(offset)), splat(factor)), out + i, count - i);
  }
}

inline void quantize(const float* in, float inverse_scale, int32_t zero, uint8_t* out, int64_t count) {
  const Floats lowest = splat(static_cast<float>(-zero));
  const Floats highest = splat(static_cast<float>(255 - zero));
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats steps = hn::Mul(load(in + i), splat(inverse_scale));
    store(round_to_steps(steps, lowest, highest, rounding_offset(zero)), out + i, count - i);
  }
}

inline void dequantize(const uint8_t* in, float scale, int32_t zero, float* out, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::Mul(to_floats(hn::Sub(load(in + i), splat(zero))), splat(scale)), out + i, count - i);
  }
}

inline void widen(const uint8_t* in, int16_t* out, int64_t count) {
  constexpr hn::ScalableTag<int16_t> kWide;
  constexpr hn::Rebind<uint8_t, decltype(kWide)> kSource;
  for (int64_t i = 0; i < count; i += hn::MaxLanes(kWide)) {
    store_first(hn::PromoteTo(kWide, hn::LoadU(kSource, in + i)), kWide, out + i, count - i);
  }
}

inline void round_to_half(float* values, int64_t count) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t i = 0; i < count; ++i) values[i] = half_to_float(float_to_half(values[i]));
#else
  constexpr hn::Rebind<hwy::float16_t, decltype(kF32)> kHalves;
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::PromoteTo(kF32, hn::DemoteTo(kHalves, load(values + i))), values + i, count - i);
  }
#endif
}

template <class T>
void interleave3_of(const T* planes, T* pixels, int64_t count) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kStep = hn::MaxLanes(kTag);
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    hn::StoreInterleaved3(hn::LoadU(kTag, planes + i), hn::LoadU(kTag, planes + count + i),
                          hn::LoadU(kTag, planes + 2 * count + i), kTag, pixels + 3 * i);
  }
  for (; i < count; ++i) {
    for (int64_t plane = 0; plane < 3; ++plane) pixels[3 * i + plane] = planes[plane * count + i];
  }
}

inline void interleave3(const uint8_t* planes, int64_t element_bytes, uint8_t* pixels, int64_t count) {
  if (element_bytes == 1) return interleave3_of(planes, pixels, count);
  interleave3_of(reinterpret_cast<const uint32_t*>(planes), reinterpret_cast<uint32_t*>(pixels), count);
}

}  // namespace
}  // namespace omf::simd
