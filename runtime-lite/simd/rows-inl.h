#pragma once

// Routines that work on one token at a time: normalization, softmax, and the two ends of a dynamic product.

#include "runtime-lite/simd/levels-inl.h"
#include "runtime-lite/simd/math-inl.h"
#include "runtime-lite/simd/reductions-inl.h"
#include "runtime-lite/simd/sequence_routines.h"

namespace omf::simd {
namespace {

/// Floats this large are integers. So adding it rounds, and leaves the result in the low bits.
constexpr float kRounder = 0x1.8p23F;
constexpr float kLog2OfE = 1.44269504F;

/// Calls fold(strand, value(i)) for a whole array, with `filler` in the lanes past its end. The strands are
/// independent of each other, which hides the latency of a fold.
template <int kStrands, class Value, class Fold>
HWY_INLINE void fold_array(int64_t count, Floats filler, Value value, Fold fold) {
  int64_t i = 0;
  for (; i + int64_t{kStrands} * kLanes <= count; i += int64_t{kStrands} * kLanes) {
    OMF_UNROLL for (int strand = 0; strand < kStrands; ++strand) fold(strand, value(i + int64_t{strand} * kLanes));
  }
  for (; i + kLanes <= count; i += kLanes) fold(0, value(i));
  if (i < count) fold(0, hn::IfThenElse(hn::FirstN(kF32, count - i), value(i), filler));
}

// These keep `so_far` where `x` is NaN, on every path.
HWY_INLINE Floats raised_to(Floats so_far, Floats x) {
  return OMF_X86 || OMF_NEON ? hn::Max(x, so_far) : hn::IfThenElse(hn::Gt(x, so_far), x, so_far);
}
HWY_INLINE Floats lowered_to(Floats so_far, Floats x) {
  return OMF_X86 || OMF_NEON ? hn::Min(x, so_far) : hn::IfThenElse(hn::Lt(x, so_far), x, so_far);
}

HWY_INLINE float largest_lane(Floats values) { return hn::GetLane(hn::MaxOfLanes(kF32, values)); }

inline float largest_of(const float* values, int64_t count) {
  const Floats none = splat(-kInfinity);
  Floats tops[4] = {none, none, none, none};
  fold_array<4>(
      count, none, [=](int64_t i) { return load(values + i); },
      [&](int strand, Floats x) OMF_INLINE { tops[strand] = raised_to(tops[strand], x); });
  return largest_lane(hn::Max(hn::Max(tops[0], tops[1]), hn::Max(tops[2], tops[3])));
}

inline HWY_FLATTEN void normalize(const float* in, int64_t count, float epsilon, const float* gain, const float* shift,
                                  float* out) {
  const auto length = static_cast<float>(count);
  const Floats mean = splat(sum_terms(count, [=](int64_t i) { return load(in + i); }) / length);
  const auto centred = [=](int64_t i) { return hn::Sub(load(in + i), mean); };
  const float squares = sum_terms(count, [=](int64_t i) { return hn::Mul(centred(i), centred(i)); });
  const Floats factor = splat(1 / __builtin_sqrtf(squares / length + epsilon));
  fill_array<2>(kF32, out, count, [=](int64_t i) {
    Floats x = hn::Mul(centred(i), factor);
    if (gain != nullptr) x = hn::Mul(x, load(gain + i));
    return shift != nullptr ? hn::Add(x, load(shift + i)) : x;
  });
}

/// The same bits as exponential() for x <= 0, where no power of two can overflow.
HWY_INLINE Floats decay(Floats x) {
  const Floats smallest = splat(-87.0F);
  const Floats bounded = clamp(x, smallest, splat(0.0F));
  const Floats rounded = hn::Add(hn::Mul(bounded, splat(kLog2OfE)), splat(kRounder));
  const Floats twos = hn::Sub(rounded, splat(kRounder));
  const Floats rest =
      hn::Sub(hn::Sub(bounded, hn::Mul(twos, splat(0.693359375F))), hn::Mul(twos, splat(-2.12194440e-4F)));
  const Floats series = polynomial(rest, 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720);
  return hn::IfThenZeroElse(hn::Lt(x, smallest), hn::Mul(series, power_of_two(hn::BitCast(kI32, rounded))));
}

inline HWY_FLATTEN Powers exponentiate(const float* in, int64_t count, float* out) {
  const float largest = largest_of(in, count);
  fill_array<OMF_NEON ? 2 : 1>(kF32, out, count,
                               [=](int64_t i) { return decay(hn::Sub(load(in + i), splat(largest))); });
  return {largest, sum(out, count)};
}

template <class Value>
HWY_INLINE RowScale quantize_values(int64_t count, uint8_t* out, Value value) {
  Floats lows[2] = {splat(kInfinity), splat(kInfinity)};
  Floats highs[2] = {splat(-kInfinity), splat(-kInfinity)};
  fold_array<2>(count, splat(__builtin_nanf("")), value, [&](int strand, Floats x) OMF_INLINE {
    lows[strand] = lowered_to(lows[strand], x);
    highs[strand] = raised_to(highs[strand], x);
  });
  const float lowest = hn::GetLane(hn::MinOfLanes(kF32, hn::Min(lows[0], lows[1])));
  // A row of equal values still needs a step whose inverse is finite.
  constexpr float kNarrowest = 1e-30F;
  const float width = HWY_MAX(largest_lane(hn::Max(highs[0], highs[1])) - lowest, kNarrowest);
  const auto steps = [=, low = splat(lowest), inverse = splat(UINT8_MAX / width)](int64_t i) {
    return raised_to(splat(0.0F), hn::Mul(hn::Sub(value(i), low), inverse));
  };

  int64_t i = 0;
#if OMF_PACKS_LEVELS
  for (; i + kByteLanes <= count; i += kByteLanes) {
    Floats values[1][4];
    OMF_UNROLL for (int v = 0; v < 4; ++v) values[0][v] = steps(i + int64_t{v} * kLanes);
    Levels levels[1];
    to_levels<false>(values, 0, levels);
    hn::StoreU(levels[0], kBytes, out + i);
  }
#endif
  for (; i < count; i += kLanes) {
    store(round_to_steps(steps(i), splat(0.0F), splat(float{UINT8_MAX}), rounding_offset(0)), out + i, count - i);
  }
  return {lowest, width * (1.0F / UINT8_MAX)};
}

inline HWY_FLATTEN RowScale quantize_row(const float* in, const float* shift, const float* gain, int64_t count,
                                         uint8_t* out) {
  if (gain == nullptr) return quantize_values(count, out, [=](int64_t i) { return load(in + i); });
  return quantize_values(count, out,
                         [=](int64_t i) { return hn::Mul(hn::Add(load(in + i), load(shift + i)), load(gain + i)); });
}

/// Gelu(x) is max(x, 0) - |x| * Phi(-|x|). The eighth root of that tail of the normal distribution is nearly a cubic,
/// so no exponential and no division is needed. The coefficients are a fit for the least largest error.
HWY_INLINE Floats quick_gelu(Floats x) {
  const Floats size = hn::Min(hn::Abs(x), splat(5.0F));
  Floats tail = polynomial(size, 0.9167712F, -0.08860695F, -0.03876295F, 0.004883237F);
  OMF_UNROLL for (int squaring = 0; squaring < 3; ++squaring) tail = hn::Mul(tail, tail);
  return hn::Sub(hn::IfThenZeroElse(hn::Lt(x, splat(0.0F)), x), hn::Mul(size, tail));
}

/// Finishes kVectors adjacent vectors of each row of a tile, from its column `column` on. Only a single vector may
/// reach past the tile's channels.
template <int kVectors, class Last>
HWY_INLINE void finish_columns(const SumTile& tile, int64_t column, const DynamicEpilogue& epilogue,
                               const RowScale* row_scale, const Destination& to, Last last_step) {
  const int64_t channel = tile.channel + column;
  Floats weight_sums[kVectors], scale[kVectors], bias[kVectors];
  OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
    weight_sums[v] = load(epilogue.weight_sums + channel + ptrdiff_t{v} * kLanes);
    scale[v] = load(epilogue.scale + channel + ptrdiff_t{v} * kLanes);
    bias[v] = load(epilogue.bias + channel + ptrdiff_t{v} * kLanes);
  }
  const int64_t lanes = kVectors > 1 ? kLanes : tile.channels - column;
  const int32_t* sums = tile.sums + column;
  auto* result = static_cast<float*>(to.result);
  int64_t at = to.first + channel;
  for (int64_t left = tile.rows; left > 0; --left, ++row_scale, sums += tile.stride, at += to.stride) {
    const Floats step = splat(row_scale->step);
    const Floats lowest = splat(row_scale->lowest);
    Floats values[kVectors];
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Floats levels = to_floats(load(sums + ptrdiff_t{v} * kLanes));
      const Floats products = hn::Add(hn::Mul(levels, step), hn::Mul(lowest, weight_sums[v]));
      values[v] = last_step(hn::Add(hn::Mul(products, scale[v]), bias[v]), at + int64_t{v} * kLanes);
    }
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) store(values[v], result + at + ptrdiff_t{v} * kLanes, lanes);
  }
}

/// Requires no residual if it applies Gelu.
inline HWY_FLATTEN void finish_dynamic(const SumTile& shared_tile, const DynamicEpilogue& epilogue,
                                       const Destination& shared_to) {
  // Copies, which no store of a result can change.
  const SumTile tile = shared_tile;
  const Destination to = shared_to;
  const RowScale* row_scales = epilogue.rows + (to.first - epilogue.first) / to.stride;
  const auto finish_with = [&](auto last_step) OMF_INLINE {
    if (kLanes > 1 && tile.channels == int64_t{kPanelVectors} * kLanes) {
      return finish_columns<kPanelVectors>(tile, 0, epilogue, row_scales, to, last_step);
    }
    for (int64_t column = 0; column < tile.channels; column += kLanes) {
      finish_columns<1>(tile, column, epilogue, row_scales, to, last_step);
    }
  };
  if (epilogue.applies_gelu) return finish_with([](Floats x, int64_t) OMF_INLINE { return quick_gelu(x); });
  const auto* residual = static_cast<const float*>(to.residual);
  finish_with([=](Floats x, int64_t at)
                  OMF_INLINE { return residual == nullptr ? x : hn::Add(x, load(residual + at)); });
}

}  // namespace
}  // namespace omf::simd
