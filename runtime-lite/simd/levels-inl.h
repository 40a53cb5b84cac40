#pragma once

// Conversions between floats and uint8 levels, up to four vectors of floats at a time. Rounding is monotonic, so to
// round first and then saturate gives the same level as to clamp first, and the later steps work on narrower lanes.

#include "runtime-lite/simd/vector-inl.h"

/// Whether this path has to_levels().
#define OMF_PACKS_LEVELS (OMF_X86 || OMF_NEON)

namespace omf::simd {
namespace {

/// steps = levels - zero. On Arm it reads 16 bytes, however few it needs.
template <int kVectors>
HWY_INLINE void load_steps(const uint8_t* levels, int32_t zero, Floats (&steps)[kVectors]) {
#if OMF_NEON
  const uint8x16_t bytes = vld1q_u8(levels);
  const uint8x16_t zeros = vdupq_n_u8(zero);
  const int16x8_t halves[2] = {vreinterpretq_s16_u16(vsubl_u8(vget_low_u8(bytes), vget_low_u8(zeros))),
                               vreinterpretq_s16_u16(vsubl_high_u8(bytes, zeros))};
  OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
    steps[v] = to_floats(Ints{v % 2 == 0 ? vmovl_s16(vget_low_s16(halves[v / 2])) : vmovl_high_s16(halves[v / 2])});
  }
#else
  OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
    steps[v] = to_floats(hn::Sub(load(levels + ptrdiff_t{v} * kLanes), splat(zero)));
  }
#endif
}

#if OMF_PACKS_LEVELS

/// Makes any float fit for to_levels(), and leaves its level as it is. NaN gets the lowest.
HWY_INLINE Floats bound_steps(Floats steps) {
  constexpr float kPastEveryLevel = 1024;
#if OMF_NEON
  return Floats{vminq_f32(vmaxnmq_f32(steps.raw, vdupq_n_f32(-kPastEveryLevel)), vdupq_n_f32(kPastEveryLevel))};
#else
  return hn::Min(hn::Max(steps, splat(-kPastEveryLevel)), splat(kPastEveryLevel));
#endif
}

/// Per row, levels = clamp(round(steps) + zero, 0, 255), with ties to even.
///
/// Requires  `steps` within kMostSteps of 0, and a `zero` of 0 unless kAddsZero.
/// Ensures   the first kVectors * kLanes bytes of each of `levels`. The others hold anything.
template <bool kAddsZero, int kRows, int kVectors>
HWY_INLINE void to_levels(const Floats (&steps)[kRows][kVectors], int32_t zero, Levels (&levels)[kRows]) {
  constexpr int kHalves = (kVectors + 1) / 2;
  constexpr int kLast = kVectors - 1;
#if OMF_NEON
  // Adding 1.5 * 2^23 leaves the rounded value in the low bits. On Arm's large cores that is four times as fast as a
  // conversion, and to pick the low halves is twice as fast as to narrow with saturation.
  int16x8_t whole[kRows][kVectors], words[kRows][kHalves];
  uint8x8_t first[kRows];
  each_vector<kRows, kVectors>([&](int r, int v) OMF_INLINE {
    whole[r][v] = in_order(vreinterpretq_s16_f32(hn::Add(steps[r][v], splat(0x1.8p23F)).raw));
  });
  each_vector<kRows, kHalves>([&](int r, int h) OMF_INLINE {
    words[r][h] = in_order(vuzp1q_s16(whole[r][2 * h], whole[r][HWY_MIN(2 * h + 1, kLast)]));
  });
  if constexpr (kAddsZero) {
    const int16x8_t zeros = vdupq_n_s16(static_cast<int16_t>(zero));
    each_vector<kRows, kHalves>([&](int r, int h)
                                    OMF_INLINE { words[r][h] = in_order(vaddq_s16(words[r][h], zeros)); });
  }
  OMF_UNROLL for (int r = 0; r < kRows; ++r) first[r] = in_order(vqmovun_s16(words[r][0]));
  OMF_UNROLL for (int r = 0; r < kRows; ++r) {
    levels[r] = Levels{kHalves == 1 ? vcombine_u8(first[r], vdup_n_u8(0))
                                    : in_order(vqmovun_high_s16(first[r], words[r][kHalves - 1]))};
  }
#else
  constexpr hn::ScalableTag<int16_t> kWords;
  OMF_UNROLL for (int r = 0; r < kRows; ++r) {
    hn::Vec<decltype(kWords)> words[kHalves];
    OMF_UNROLL for (int h = 0; h < kHalves; ++h) {
      const Floats even = steps[r][2 * h];
      const Floats odd = steps[r][HWY_MIN(2 * h + 1, kLast)];
#if OMF_AVX512
      words[h].raw = _mm512_packs_epi32(_mm512_cvtps_epi32(even.raw), _mm512_cvtps_epi32(odd.raw));
#else
      words[h].raw = _mm256_packs_epi32(_mm256_cvtps_epi32(even.raw), _mm256_cvtps_epi32(odd.raw));
#endif
      if constexpr (kAddsZero) words[h] = hn::SaturatedAdd(words[h], hn::Set(kWords, static_cast<int16_t>(zero)));
    }
    // Packing works within 128-bit blocks, so the groups of four bytes are put back in order after it.
#if OMF_AVX512
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    levels[r].raw = _mm512_permutexvar_epi32(order, _mm512_packus_epi16(words[0].raw, words[kHalves - 1].raw));
#else
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    levels[r].raw = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words[0].raw, words[kHalves - 1].raw), order);
#endif
  }
#endif
}

/// Stores the first kVectors * kLanes levels.
template <int kVectors>
HWY_INLINE void store_levels(Levels levels, uint8_t* to) {
#if OMF_NEON
  if constexpr (kVectors == 4) return vst1q_u8(to, levels.raw);
  if constexpr (kVectors >= 2) vst1_u8(to, vget_low_u8(levels.raw));
  if constexpr (kVectors % 2 == 1) {
    const uint32_t last = vgetq_lane_u32(vreinterpretq_u32_u8(levels.raw), kVectors - 1);
    std::memcpy(to + ptrdiff_t{kVectors - 1} * kLanes, &last, sizeof(last));
  }
#else
  constexpr hn::Half<decltype(kBytes)> kHalf;
  if constexpr (kVectors == 1) hn::StoreU(hn::LowerHalf(kNarrow, hn::LowerHalf(kHalf, levels)), kNarrow, to);
  if constexpr (kVectors == 2) hn::StoreU(hn::LowerHalf(kHalf, levels), kHalf, to);
  if constexpr (kVectors > 2) store_first(levels, kBytes, to, int64_t{kVectors} * kLanes);
#endif
}

/// Stores the first `count` levels. Without masks that takes too much code to repeat for every row of every tile.
#if OMF_AVX512
HWY_INLINE
#else
HWY_NOINLINE inline
#endif
void store_levels(Levels levels, uint8_t* to, int64_t count) { store_first(levels, kBytes, to, count); }

#endif  // OMF_PACKS_LEVELS

}  // namespace
}  // namespace omf::simd
