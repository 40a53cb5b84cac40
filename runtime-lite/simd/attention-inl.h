#pragma once

// What attention needs beside the matrix product: the products of a single query, and the rounding of keys, values and
// weights.

#include "runtime-lite/simd/rows-inl.h"

namespace omf::simd {
namespace {

/// A long cache of keys and values comes from memory, and is asked for this many rows before it is needed.
constexpr int64_t kRowsAhead = 16;

HWY_INLINE void prefetch_rows(const Rows& rows, int64_t first, int64_t count) {
  constexpr int64_t kFloatsPerLine = 16;
  if (first + count > rows.count) return;
  for (int64_t row = first; row < first + count; ++row) {
    for (int64_t i = 0; i < rows.size; i += kFloatsPerLine) __builtin_prefetch(rows.first + row * rows.stride + i);
  }
}

template <int kRows>
HWY_INLINE void dot_some_rows(const float* query, const Rows& rows, int64_t first, float scale, float* out) {
  Floats sums[kRows];
  OMF_UNROLL for (Floats& total : sums) total = splat(0.0F);
  const float* row = rows.first + first * rows.stride;
  int64_t i = 0;
  for (; i + kLanes <= rows.size; i += kLanes) {
    OMF_UNROLL for (int r = 0; r < kRows; ++r) {
      sums[r] = hn::MulAdd(load(query + i), load(row + r * rows.stride + i), sums[r]);
    }
  }
  if (i < rows.size) {
    OMF_UNROLL for (int r = 0; r < kRows; ++r) {
      const Floats products = hn::Mul(load(query + i), load(row + r * rows.stride + i));
      sums[r] = hn::Add(sums[r], hn::IfThenElseZero(hn::FirstN(kF32, rows.size - i), products));
    }
  }
  OMF_UNROLL for (int r = 0; r < kRows; ++r) out[first + r] = hn::GetLane(hn::SumOfLanes(kF32, sums[r])) * scale;
}

inline void dot_rows(const float* query, const Rows& rows, float scale, float* out) {
  constexpr int kTogether = 4;
  int64_t row = 0;
  for (; row + kTogether <= rows.count; row += kTogether) {
    prefetch_rows(rows, row + kRowsAhead, kTogether);
    dot_some_rows<kTogether>(query, rows, row, scale, out);
  }
  for (; row < rows.count; ++row) dot_some_rows<1>(query, rows, row, scale, out);
}

template <int kVectors>
HWY_INLINE void weigh_some_columns(const float* weights, const Rows& rows, int64_t column, float scale, float* out) {
  Floats sums[kVectors];
  OMF_UNROLL for (Floats& total : sums) total = splat(0.0F);
  const float* next = rows.first + column;
  for (int64_t row = 0; row < rows.count; ++row, next += rows.stride) {
    if (column == 0) prefetch_rows(rows, row + kRowsAhead, 1);
    const Floats weight = splat(weights[row]);
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[v] = hn::MulAdd(weight, load(next + ptrdiff_t{v} * kLanes), sums[v]);
    }
  }
  OMF_UNROLL for (int v = 0; v < kVectors; ++v, column += kLanes) {
    store(hn::Mul(sums[v], splat(scale)), out + column, kVectors > 1 ? kLanes : rows.size - column);
  }
}

inline void weigh_rows(const float* weights, const Rows& rows, float scale, float* out) {
  // A usual head of 64 values is read in one pass, where the registers allow it.
  constexpr int kVectors = OMF_NEON ? 16 : OMF_AVX2 ? 8 : 4;
  int64_t column = 0;
  for (; column + int64_t{kVectors} * kLanes <= rows.size; column += int64_t{kVectors} * kLanes) {
    weigh_some_columns<kVectors>(weights, rows, column, scale, out);
  }
  for (; column < rows.size; column += kLanes) weigh_some_columns<1>(weights, rows, column, scale, out);
}

inline void add_mask(const float* mask, float mask_value, int64_t count, float* scores) {
  fill_array<1>(kF32, scores, count, [=](int64_t i) {
    const Floats hidden = load(mask + i);
    return hn::Add(load(scores + i),
                   hn::IfThenZeroElse(hn::Eq(hidden, splat(0.0F)), hn::Mul(hidden, splat(mask_value))));
  });
}

inline HWY_FLATTEN void row_peaks(const Rows& rows, const float* centre, float* out) {
  for (int64_t index = 0; index < rows.count; ++index) {
    const float* row = rows.first + index * rows.stride;
    Floats peak = splat(0.0F);
    fold_array<1>(
        rows.size, peak, [=](int64_t i) { return hn::Abs(hn::Sub(load(row + i), load(centre + i))); },
        [&](int, Floats x) OMF_INLINE { peak = raised_to(peak, x); });
    out[index] = largest_lane(peak);
  }
}

inline void scale_rows(const Rows& rows, const float* centre, const float* factors, float* out) {
  for (int64_t index = 0; index < rows.count; ++index) {
    const float* row = rows.first + index * rows.stride;
    const Floats factor = splat(factors[index]);
    fill_array<1>(kF32, out + index * rows.size, rows.size,
                  [=](int64_t i) { return hn::Mul(hn::Sub(load(row + i), load(centre + i)), factor); });
  }
}

/// One 32-bit word per channel, with the levels of the kPerWord rows from `first` on. Rows past the last are zero.
template <int kPerWord>
HWY_INLINE Ints level_words(const Rows& levels, int64_t first, int64_t column, Ints& sums) {
  constexpr int kBits = 32 / kPerWord;
  Ints words = splat(0);
  OMF_UNROLL for (int part = 0; part < kPerWord; ++part) {
    if (first + part >= levels.count) continue;
    const Floats values = load(levels.first + (first + part) * levels.stride + column);
    const Ints level = hn::Add(hn::BitCast(kI32, hn::Add(values, splat(kRounder))), rounding_offset(0));
    sums = hn::Add(sums, level);
    words = hn::Or(words, hn::ShiftLeftSame(hn::And(level, splat((1 << kBits) - 1)), part * kBits));
  }
  return words;
}

inline void pack_levels(const Rows& shared_levels, Packing packing, int vectors, int32_t* weights, int32_t* sums) {
  const Rows levels = shared_levels;  // A copy, which no store can change.
  const int64_t width = int64_t{vectors} * kLanes;
  for (int64_t column = 0; column < width; column += kLanes) {
    Ints total = splat(0);
    if (packing == Packing::kPairs) {
      for (int64_t row = 0; row < levels.count; row += 2) {
        hn::StoreU(level_words<2>(levels, row, column, total), kI32, weights + row / 2 * width + column);
      }
#if OMF_NEON
    } else if (packing == Packing::kOctets) {
      for (int64_t row = 0; row < levels.count; row += 8) {
        const Ints first = level_words<4>(levels, row, column, total);
        const Ints second = level_words<4>(levels, row + 4, column, total);
        const int32x4x2_t both{{first.raw, second.raw}};
        vst2q_s32(weights + 2 * (row / 8 * width + column), both);
      }
#endif
    } else {
      for (int64_t row = 0; row < levels.count; row += 4) {
        hn::StoreU(level_words<4>(levels, row, column, total), kI32, weights + row / 4 * width + column);
      }
    }
    hn::StoreU(total, kI32, sums + column);
  }
}

inline HWY_FLATTEN float quantize_powers(const float* scores, float largest, const float* factors, int64_t count,
                                         uint8_t* out) {
  // What a hidden key still adds to the sum is far below the last bit of that.
  constexpr float kLowestExponent = -60;
  constexpr float kTop = UINT8_MAX;
  return sum_terms(count, [=](int64_t i) {
    const Floats exponent =
        raised_to(splat(kLowestExponent), hn::Mul(hn::Sub(load(scores + i), splat(largest)), splat(kLog2OfE)));
    const Floats rounded = hn::Add(exponent, splat(kRounder));
    const Floats fraction = hn::Sub(exponent, hn::Sub(rounded, splat(kRounder)));
    const Floats series =
        polynomial(fraction, kTop * 0.9999504F, kTop * 0.6932551F, kTop * 0.2422767F, kTop * 0.05502482F);
    const Floats power =
        hn::BitCast(kF32, hn::Add(hn::BitCast(kI32, series), hn::ShiftLeft<23>(hn::BitCast(kI32, rounded))));
    store(hn::Add(hn::BitCast(kI32, hn::Add(power, splat(kRounder))), rounding_offset(0)), out + i);
    return hn::Mul(power, load(factors + i));
  });
}

}  // namespace
}  // namespace omf::simd
