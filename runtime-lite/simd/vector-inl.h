#pragma once

// Vector types, and the few operations for which Highway 1.0 has no fast form.

#include <hwy/highway.h>

#include <cstring>

#include "format/half.h"
#include "runtime-lite/simd/routines.h"

#define OMF_AVX512 (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX3_DL)
#define OMF_AVX2 (HWY_TARGET == HWY_AVX2)
#define OMF_NEON (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR)
#define OMF_NEON32 (HWY_ARCH_ARM_V7 && HWY_TARGET != HWY_SCALAR)
#define OMF_X86 (OMF_AVX512 || OMF_AVX2)
/// For a lambda that touches a register tile, which one call left out of line would put in memory.
#define OMF_INLINE __attribute__((always_inline))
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
using Levels = hn::Vec<decltype(kBytes)>;

constexpr int kLanes = hn::MaxLanes(kF32);
constexpr int kByteLanes = hn::MaxLanes(kBytes);
constexpr bool kManyRegisters = OMF_AVX512 || OMF_NEON;
constexpr int kPanelVectors = kManyRegisters ? 4 : 2;

/// Keeps the instruction that makes `value` where the source has it. Arm's small cores issue in order, so their inner
/// loops are laid out by hand, with every result far enough from its use. That costs the large cores nothing.
template <class Register>
HWY_INLINE Register in_order(Register value) {
#if OMF_NEON
  asm volatile("" : : "w"(value));
#endif
  return value;
}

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

/// Calls work(r, v) for every vector of a tile, unrolled.
template <int kRows, int kVectors, class Work>
HWY_INLINE void each_vector(Work work) {
  OMF_UNROLL for (int r = 0; r < kRows; ++r) { OMF_UNROLL for (int v = 0; v < kVectors; ++v) work(r, v); }
}

/// Fills an array with value(i), the vector that starts at element i. `value` may read the elements that it replaces.
/// kTogether vectors are computed before any is stored, which gives an in-order core independent work.
template <int kTogether = 4, class Tag, class Value>
HWY_INLINE HWY_FLATTEN void fill_array(Tag tag, hn::TFromD<Tag>* out, int64_t count, Value value) {
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  int64_t i = 0;
  if constexpr (kTogether > 1) {
    for (; i + kTogether * kStep <= count; i += kTogether * kStep) {
      hn::Vec<Tag> values[kTogether];
      OMF_UNROLL for (int v = 0; v < kTogether; ++v) values[v] = value(i + v * kStep);
      OMF_UNROLL for (int v = 0; v < kTogether; ++v) hn::StoreU(values[v], tag, out + i + v * kStep);
    }
  }
  for (; i < count; i += kStep) store_first(value(i), tag, out + i, count - i);
}

#if OMF_NEON32
/// The vector unit of 32-bit Arm only estimates quotients and roots, so its scalar unit computes them.
template <class Function>
HWY_INLINE Floats lane_by_lane(Floats a, Floats b, Function function) {
  Floats result = a;
  OMF_UNROLL for (int lane = 0; lane < kLanes; ++lane) result.raw[lane] = function(a.raw[lane], b.raw[lane]);
  return result;
}
HWY_INLINE Floats divide(Floats a, Floats b) {
  return lane_by_lane(a, b, [](float x, float y) { return x / y; });
}
HWY_INLINE Floats square_root(Floats a) {
  return lane_by_lane(a, a, [](float x, float) { return __builtin_sqrtf(x); });
}
#else
HWY_INLINE Floats divide(Floats a, Floats b) { return hn::Div(a, b); }
HWY_INLINE Floats square_root(Floats a) { return hn::Sqrt(a); }
#endif

/// Keeps NaN.
HWY_INLINE Floats clamp(Floats values, Floats lowest, Floats highest) {
#if OMF_X86
  return hn::Min(highest, hn::Max(lowest, values));  // x86 gives the second operand when either is NaN.
#elif OMF_NEON
  return Floats{vminq_f32(vmaxq_f32(values.raw, lowest.raw), highest.raw)};
#else
  const Floats raised = hn::IfThenElse(hn::Lt(values, lowest), lowest, values);
  return hn::IfThenElse(hn::Gt(raised, highest), highest, raised);
#endif
}

/// round_saturate(steps, lowest, highest) + zero, where `zero` comes from rounding_offset().
HWY_INLINE Ints round_to_steps(Floats steps, Floats lowest, Floats highest, Ints zero) {
#if OMF_X86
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
#elif OMF_NEON || OMF_NEON32
    // Eight-bit factors give products that fit 16 bits.
    return Ints{vpadalq_s16(sums.raw, vmulq_s16(vreinterpretq_s16_s32(a.raw), vreinterpretq_s16_s32(w.raw)))};
#else
    const Ints low = hn::Mul(hn::ShiftRight<16>(hn::ShiftLeft<16>(a)), hn::ShiftRight<16>(hn::ShiftLeft<16>(w)));
    return hn::Add(sums, hn::Add(low, hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(w))));
#endif
  }
};

#if (OMF_AVX512 && !defined(__AVX512VNNI__)) || OMF_AVX2
constexpr bool kQuadsSaturate = true;
#else
constexpr bool kQuadsSaturate = false;
#endif

/// Arm multiplies signed by signed, until i8mm brings instructions that mix the two.
#if OMF_NEON && !defined(__ARM_FEATURE_MATMUL_INT8)
constexpr bool kSignedInput = true;
#else
constexpr bool kSignedInput = false;
#endif

/// Plain NEON has no use for this one.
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
#elif OMF_NEON && defined(__ARM_FEATURE_MATMUL_INT8)
    return Ints{vusdotq_s32(sums.raw, vreinterpretq_u8_s32(a.raw), vreinterpretq_s8_s32(w.raw))};
#elif OMF_NEON && defined(__ARM_FEATURE_DOTPROD)
    return Ints{vdotq_s32(sums.raw, vreinterpretq_s8_s32(a.raw), vreinterpretq_s8_s32(w.raw))};
#else
    OMF_UNROLL for (int bit = 0; bit < 32; bit += 8) {
      const Ints level = hn::And(hn::ShiftRightSame(a, bit), splat(255));
      sums = hn::Add(sums, hn::Mul(level, hn::ShiftRight<24>(hn::ShiftLeftSame(w, 24 - bit))));
    }
    return sums;
#endif
  }
};

}  // namespace
}  // namespace omf::simd
