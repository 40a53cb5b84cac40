#pragma once

// Routines that map arrays to arrays.

#include "runtime-lite/simd/levels-inl.h"
#include "runtime-lite/simd/math-inl.h"

namespace omf::simd {
namespace {

inline void unary(const Activation& activation, const float* in, float* out, int64_t count) {
  with_function(activation, [=](auto function) {
    fill_array<OMF_NEON ? 2 : 1>(kF32, out, count, [=](int64_t i) { return function(load(in + i)); });
  });
}

inline void binary(BinaryKind kind, const float* a, const float* b, float* out, int64_t count) {
  const auto map = [=](auto function) {
    fill_array(kF32, out, count, [=](int64_t i) { return function(load(a + i), load(b + i)); });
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
      return map([](Floats x, Floats y) { return divide(x, y); });
    case BinaryKind::kMin:
      return map([=](Floats x, Floats y) { return first_if(hn::Lt(x, y), x, y); });
    case BinaryKind::kMax:
      return map([=](Floats x, Floats y) { return first_if(hn::Gt(x, y), x, y); });
    default:
      return map([](Floats x, Floats y) { return leaky_relu(x, y); });
  }
}

inline void shift_and_scale(const float* in, float offset, float factor, float* out, int64_t count) {
  fill_array(kF32, out, count, [=](int64_t i) { return hn::Mul(hn::Add(load(in + i), splat(offset)), splat(factor)); });
}

inline void quantize(const float* in, float inverse_scale, int32_t zero, uint8_t* out, int64_t count) {
  const auto steps = [=](int64_t i) { return hn::Mul(load(in + i), splat(inverse_scale)); };
  int64_t i = 0;
#if OMF_PACKS_LEVELS
  constexpr int kRows = 2;
  for (; i + int64_t{kRows} * kByteLanes <= count; i += int64_t{kRows} * kByteLanes) {
    Floats values[kRows][4];
    each_vector<kRows, 4>([&](int r, int v)
                              OMF_INLINE { values[r][v] = bound_steps(steps(i + int64_t{r * 4 + v} * kLanes)); });
    Levels levels[kRows];
    to_levels<true>(values, zero, levels);
    OMF_UNROLL for (int r = 0; r < kRows; ++r) hn::StoreU(levels[r], kBytes, out + i + ptrdiff_t{r} * kByteLanes);
  }
#endif
  const Floats lowest = splat(static_cast<float>(-zero));
  const Floats highest = splat(static_cast<float>(255 - zero));
  for (; i < count; i += kLanes) {
    store(round_to_steps(steps(i), lowest, highest, rounding_offset(zero)), out + i, count - i);
  }
}

inline void dequantize(const uint8_t* in, float scale, int32_t zero, float* out, int64_t count) {
  constexpr int kVectors = 4;
  constexpr int kRows = OMF_NEON ? 2 : 1;
  constexpr int64_t kRow = int64_t{kVectors} * kLanes;
  int64_t i = 0;
  for (; i + kRows * kRow <= count; i += kRows * kRow) {
    Floats steps[kRows][kVectors];
    OMF_UNROLL for (int r = 0; r < kRows; ++r) load_steps(in + i + r * kRow, zero, steps[r]);
    each_vector<kRows, kVectors>([&](int r, int v) OMF_INLINE { steps[r][v] = hn::Mul(steps[r][v], splat(scale)); });
    each_vector<kRows, kVectors>([&](int r, int v)
                                     OMF_INLINE { store(steps[r][v], out + i + r * kRow + ptrdiff_t{v} * kLanes); });
  }
  for (; i < count; i += kLanes) {
    store(hn::Mul(to_floats(hn::Sub(load(in + i), splat(zero))), splat(scale)), out + i, count - i);
  }
}

inline void widen(const uint8_t* in, int16_t* out, int64_t count) {
  constexpr hn::ScalableTag<int16_t> kWide;
  constexpr hn::Rebind<uint8_t, decltype(kWide)> kSource;
  fill_array(kWide, out, count, [=](int64_t i) { return hn::PromoteTo(kWide, hn::LoadU(kSource, in + i)); });
}

inline void to_signed(const uint8_t* in, uint8_t* out, int64_t count) {
  const Levels top_bit = hn::Set(kBytes, kSignedOffset);
  fill_array(kBytes, out, count, [=](int64_t i) { return hn::Xor(hn::LoadU(kBytes, in + i), top_bit); });
}

inline void look_up(const uint8_t* table, const uint8_t* in, uint8_t* out, int64_t count) {
#if OMF_NEON
  // An instruction searches a quarter of the table, and leaves the lanes whose index lies outside it.
  const uint8x16x4_t quarters[4] = {vld1q_u8_x4(table), vld1q_u8_x4(table + 64), vld1q_u8_x4(table + 128),
                                    vld1q_u8_x4(table + 192)};
  fill_array<2>(kBytes, out, count, [&](int64_t i) OMF_INLINE {
    const uint8x16_t index = vld1q_u8(in + i);
    uint8x16_t found = vqtbl4q_u8(quarters[0], index);
    OMF_UNROLL for (int q = 1; q < 4; ++q) found = vqtbx4q_u8(found, quarters[q], vsubq_u8(index, vdupq_n_u8(64 * q)));
    return Levels{found};
  });
#elif OMF_AVX512
  // The table is 128 pairs of bytes, and an instruction searches half of those.
  const __m512i quarters[4] = {_mm512_loadu_si512(table), _mm512_loadu_si512(table + 64),
                               _mm512_loadu_si512(table + 128), _mm512_loadu_si512(table + 192)};
  const auto find = [&](__m512i index) OMF_INLINE {  // Index and result are the low bytes of 16-bit lanes.
    const __m512i pair = _mm512_srli_epi16(index, 1);
    const __m512i both = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(index, _mm512_set1_epi16(128)),
                                                 _mm512_permutex2var_epi16(quarters[0], pair, quarters[1]),
                                                 _mm512_permutex2var_epi16(quarters[2], pair, quarters[3]));
    return _mm512_mask_srli_epi16(both, _mm512_test_epi16_mask(index, _mm512_set1_epi16(1)), both, 8);
  };
  fill_array<1>(kBytes, out, count, [&](int64_t i) OMF_INLINE {
    constexpr uint64_t kOddBytes = 0xAAAAAAAAAAAAAAAA;
    const __m512i index = _mm512_loadu_si512(in + i);
    const __m512i odd = _mm512_slli_epi16(find(_mm512_srli_epi16(index, 8)), 8);
    return Levels{_mm512_mask_blend_epi8(kOddBytes, find(index), odd)};
  });
#else
  _Pragma("GCC unroll 8") for (int64_t i = 0; i < count; ++i) out[i] = table[in[i]];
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
