#pragma once

// Vector types, and the few operations for which Highway 1.0 has no fast form.

#include <hwy/highway.h>

#include <cstring>

#include "format/half.h"
#include "runtime-lite/simd/routines.h"

#define OMF_AVX512 (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX3_DL)
#define OMF_AVX2 (HWY_TARGET == HWY_AVX2)
#define OMF_NEON (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR)
#define OMF_UNROLL _Pragma("GCC unroll 24")

namespace omf::simd {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kF32;
constexpr hn::RebindToSigned<decltype(kF32)> kI32;
constexpr hn::Rebind<uint8_t, decltype(kF32)> kNarrow;
constexpr hn::ScalableTag<uint8_t> kBytes;
using Floats = hn::Vec<decltype(kF32)>;
using Ints = hn::Vec<decltype(kI32)>;

constexpr int kLanes = hn::MaxLanes(kF32);

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }
HWY_INLINE Ints splat(int32_t value) { return hn::Set(kI32, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kF32, from); }
HWY_INLINE Ints load(const int32_t* from) { return hn::LoadU(kI32, from); }
HWY_INLINE Ints load(const uint8_t* from) { return hn::PromoteTo(kI32, hn::LoadU(kNarrow, from)); }
HWY_INLINE Floats to_floats(Ints values) { return hn::ConvertTo(kF32, values); }
HWY_INLINE Floats to_floats(Floats values) { return values; }

template <class T>
HWY_INLINE T load_unaligned(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

/// Stores the first `count` lanes, or all of them if there are fewer.
template <class Tag>
HWY_INLINE void store_first(hn::Vec<Tag> values, Tag tag, hn::TFromD<Tag>* to, int64_t count) {
  if (count >= static_cast<int64_t>(hn::MaxLanes(tag))) return hn::StoreU(values, tag, to);
#if OMF_AVX512
  hn::BlendedStore(values, hn::FirstN(tag, count), tag, to);
#else
  hn::TFromD<Tag> lanes[hn::MaxLanes(Tag())];
  hn::StoreU(values, tag, lanes);
  auto* target = reinterpret_cast<uint8_t*>(to);
  const auto* source = reinterpret_cast<const uint8_t*>(lanes);
  OMF_UNROLL
  for (size_t piece = sizeof(lanes) / 2; piece >= sizeof(*to); piece /= 2) {
    if ((count * sizeof(*to) & piece) == 0) continue;
    std::memcpy(target, source, piece);
    target += piece;
    source += piece;
  }
#endif
}

HWY_INLINE void store(Floats values, float* to, int64_t count = kLanes) { store_first(values, kF32, to, count); }

/// Requires values from 0 to 255.
HWY_INLINE void store(Ints values, uint8_t* to, int64_t count = kLanes) {
#if OMF_AVX512
  store_first(hn::Vec<decltype(kNarrow)>{_mm512_cvtepi32_epi8(values.raw)}, kNarrow, to, count);
#else
  store_first(hn::DemoteTo(kNarrow, values), kNarrow, to, count);
#endif
}

/// The same for adjacent vectors, of which `count` lanes in all are stored.
template <int kVectors>
HWY_INLINE void store(const Ints (&values)[kVectors], uint8_t* to, int64_t count) {
#if OMF_AVX512
  if constexpr (kVectors > 1) {
    // Packing works within 128-bit blocks, so the groups of four bytes are put back in order after it.
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m512i low = _mm512_packus_epi32(values[0].raw, values[1].raw);
    const __m512i high = kVectors == 2 ? low : _mm512_packus_epi32(values[2 % kVectors].raw, values[kVectors - 1].raw);
    const __m512i bytes = _mm512_permutexvar_epi32(order, _mm512_packus_epi16(low, high));
    if (count == 64) return _mm512_storeu_si512(to, bytes);
    if (count == 32) return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_castsi512_si256(bytes));
    return _mm512_mask_storeu_epi8(to, _bzhi_u64(~uint64_t{0}, count), bytes);
  }
#elif OMF_AVX2
  if constexpr (kVectors == 2) {
    const __m256i words = _mm256_packus_epi32(values[0].raw, values[1].raw);
    const __m256i bytes =
        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words, words), _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0));
    constexpr hn::Full128<uint8_t> kHalf;
    return store_first(hn::Vec<decltype(kHalf)>{_mm256_castsi256_si128(bytes)}, kHalf, to, count);
  }
#endif
  OMF_UNROLL for (int v = 0; v < kVectors; ++v)
      store(values[v], to + ptrdiff_t{v} * kLanes, v + 1 < kVectors ? kLanes : count - v * kLanes);
}

/// Keeps NaN.
HWY_INLINE Floats clamp(Floats values, Floats lowest, Floats highest) {
#if OMF_AVX512 || OMF_AVX2
  return hn::Min(highest, hn::Max(lowest, values));  // x86 gives the second operand when either is NaN.
#else
  const Floats raised = hn::IfThenElse(hn::Lt(values, lowest), lowest, values);
  return hn::IfThenElse(hn::Gt(raised, highest), highest, raised);
#endif
}

/// round_saturate(steps, lowest, highest) + zero, where `zero` comes from rounding_offset().
HWY_INLINE Ints round_to_steps(Floats steps, Floats lowest, Floats highest, Ints zero) {
#if OMF_AVX512 || OMF_AVX2
  const Floats bounded = hn::Min(hn::Max(steps, lowest), highest);
#elif OMF_NEON
  const Floats bounded{vminq_f32(vmaxnmq_f32(steps.raw, lowest.raw), highest.raw)};
#else
  const Floats bounded = hn::Min(hn::IfThenElse(hn::Gt(steps, lowest), steps, lowest), highest);
#endif
  return hn::Add(hn::BitCast(kI32, hn::Add(bounded, splat(0x1.8p23F))), zero);
}

HWY_INLINE Ints rounding_offset(int32_t zero) { return splat(zero - 0x4B400000); }

// What a 32-bit lane holds in a multiply-accumulate; see Packing.

struct FloatLanes {
  using Scalar = float;
  using Vector = Floats;
  static HWY_INLINE Floats accumulate(Floats sums, Floats a, Floats w) { return hn::MulAdd(a, w, sums); }
};

struct PairLanes {
  using Scalar = int32_t;
  using Vector = Ints;
  static HWY_INLINE Ints accumulate(Ints sums, Ints a, Ints w) {
#if OMF_AVX512 && defined(__AVX512VNNI__)
    return Ints{_mm512_dpwssd_epi32(sums.raw, a.raw, w.raw)};
#elif OMF_AVX512
    return hn::Add(sums, Ints{_mm512_madd_epi16(a.raw, w.raw)});
#elif OMF_AVX2
    return hn::Add(sums, Ints{_mm256_madd_epi16(a.raw, w.raw)});
#elif OMF_NEON
    // Eight-bit factors give products that fit 16 bits.
    return Ints{vpadalq_s16(sums.raw, vmulq_s16(vreinterpretq_s16_s32(a.raw), vreinterpretq_s16_s32(w.raw)))};
#else
    const int32_t low = static_cast<int16_t>(a.raw) * static_cast<int16_t>(w.raw);
    return hn::Add(sums, splat(low + (a.raw >> 16) * (w.raw >> 16)));
#endif
  }
};

#if (OMF_AVX512 && !defined(__AVX512VNNI__)) || OMF_AVX2
constexpr bool kQuadsSaturate = true;
#else
constexpr bool kQuadsSaturate = false;
#endif

#if defined(__AVX512VNNI__) || defined(__ARM_FEATURE_DOTPROD)
constexpr bool kHasDotProduct = HWY_TARGET != HWY_SCALAR;
#else
constexpr bool kHasDotProduct = false;
#endif

struct QuadLanes {
  using Scalar = int32_t;
  using Vector = Ints;
  static HWY_INLINE Ints accumulate(Ints sums, Ints a, Ints w) {
#if OMF_AVX512 && defined(__AVX512VNNI__)
    return Ints{_mm512_dpbusd_epi32(sums.raw, a.raw, w.raw)};
#elif OMF_AVX512
    return PairLanes::accumulate(sums, Ints{_mm512_maddubs_epi16(a.raw, w.raw)}, splat(0x10001));
#elif OMF_AVX2
    return PairLanes::accumulate(sums, Ints{_mm256_maddubs_epi16(a.raw, w.raw)}, splat(0x10001));
#elif OMF_NEON
    // Arm multiplies signed by signed, so this sums (a - 128) * w. The packed bias makes up for it: see kQuadOffset.
    const int8x16_t centred = veorq_s8(vreinterpretq_s8_s32(a.raw), vdupq_n_s8(-128));
    const int8x16_t weights = vreinterpretq_s8_s32(w.raw);
#if defined(__ARM_FEATURE_DOTPROD)
    return Ints{vdotq_s32(sums.raw, centred, weights)};
#else
    const int32x4_t low = vpaddlq_s16(vmull_s8(vget_low_s8(centred), vget_low_s8(weights)));
    return hn::Add(sums, Ints{vpaddq_s32(low, vpaddlq_s16(vmull_high_s8(centred, weights)))});
#endif
#else
    int32_t products = 0;
    for (int bit = 0; bit < 32; bit += 8) products += ((a.raw >> bit) & 255) * static_cast<int8_t>(w.raw >> bit);
    return hn::Add(sums, splat(products));
#endif
  }
};

/// What QuadLanes subtracts from every input byte.
constexpr int32_t kQuadOffset = OMF_NEON ? 128 : 0;

}  // namespace
}  // namespace omf::simd
