#pragma once

// Routines that fold many values into few.

#include "runtime-lite/simd/vector-inl.h"

namespace omf::simd {
namespace {

/// Sums term(i) in 16 interleaved strands whatever the vector width, so every path adds in the same order.
template <class Term>
HWY_INLINE float sum_terms(int64_t count, Term term) {
  constexpr int kStrands = 16;
  Floats strands[kStrands / kLanes];
  for (Floats& strand : strands) strand = splat(0.0F);
  int64_t i = 0;
  while (i + kStrands <= count) {
    for (Floats& strand : strands) {
      strand = hn::Add(strand, term(i));
      i += kLanes;
    }
  }
  float totals[kStrands];
  for (int v = 0; v < kStrands / kLanes; ++v, i += kLanes) {
    if (i < count) strands[v] = hn::Add(strands[v], hn::IfThenElseZero(hn::FirstN(kF32, count - i), term(i)));
    store(strands[v], totals + ptrdiff_t{v} * kLanes);
  }
  for (int width = kStrands / 2; width > 0; width /= 2) {
    for (int lane = 0; lane < width; ++lane) totals[lane] += totals[lane + width];
  }
  return totals[0];
}

inline float sum(const float* values, int64_t count) {
  return sum_terms(count, [=](int64_t i) { return load(values + i); });
}

inline float dot(const float* a, const float* b, int64_t count) {
  return sum_terms(count, [=](int64_t i) { return hn::Mul(load(a + i), load(b + i)); });
}

inline float max(const float* values, int64_t count) {
  Floats largest = splat(-kInfinity);
  for (int64_t i = 0; i < count; i += kLanes) {
    largest = hn::Max(largest, hn::IfThenElse(hn::FirstN(kF32, HWY_MIN(count - i, kLanes)), load(values + i), largest));
  }
  return hn::GetLane(hn::MaxOfLanes(kF32, largest));
}

/// Folds the window's pixels into kVectors adjacent vectors of `step` channels each, and hands each to
/// write(total, its first channel).
template <class T, int kVectors, class Vector, class Fold, class Write>
HWY_INLINE void fold_vectors(const PixelWindow& window, int64_t channel, int64_t step, Vector start, Fold fold,
                             Write write) {
  Vector totals[kVectors];
  OMF_UNROLL for (Vector& total : totals) total = start;
  const T* line = static_cast<const T*>(window.first) + channel;
  for (int64_t rows = window.rows; rows > 0; --rows, line += window.row_stride) {
    const T* pixel = line;
    for (int64_t cols = window.cols; cols > 0; --cols, pixel += window.col_stride) {
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] = fold(totals[v], pixel + v * step);
    }
  }
  OMF_UNROLL for (int v = 0; v < kVectors; ++v) write(totals[v], channel + v * step);
}

/// The same for all the channels.
template <class T, class Vector, class Fold, class Write>
HWY_INLINE void fold_window(const PixelWindow window, int64_t step, Vector start, Fold fold, Write write) {
  constexpr int kTogether = 4;
  int64_t c = 0;
  for (; c + kTogether * step <= window.channels; c += kTogether * step) {
    fold_vectors<T, kTogether>(window, c, step, start, fold, write);
  }
  for (; c < window.channels; c += step) fold_vectors<T, 1>(window, c, step, start, fold, write);
}

inline void window_sum(const PixelWindow& window, bool quantized, float* out) {
  const auto add = [](auto total, const auto* pixel) { return hn::Add(total, load(pixel)); };
  const auto write = [out, channels = window.channels](auto total, int64_t c) {
    store(to_floats(total), out + c, channels - c);
  };
  if (quantized) return fold_window<uint8_t>(window, kLanes, splat(0), add, write);
  fold_window<float>(window, kLanes, splat(0.0F), add, write);
}

template <class Tag, class T = hn::TFromD<Tag>>
HWY_INLINE void window_max_of(const PixelWindow& window, Tag tag, T lowest, void* out) {
  const auto larger = [=](auto largest, const T* pixel) { return hn::Max(largest, hn::LoadU(tag, pixel)); };
  const auto write = [=, channels = window.channels](auto largest, int64_t c) {
    store_first(largest, tag, static_cast<T*>(out) + c, channels - c);
  };
  fold_window<T>(window, hn::MaxLanes(tag), hn::Set(tag, lowest), larger, write);
}

inline void window_max(const PixelWindow& window, bool quantized, void* out) {
  if (quantized) return window_max_of(window, kBytes, uint8_t{0}, out);
  window_max_of(window, kF32, -kInfinity, out);
}

inline void moments(const float* values, int64_t rows, int64_t channels, float* lowest, float* highest, float* sums,
                    float* squares) {
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t end = HWY_MIN(rows, first + kRowsAtOnce);
    for (int64_t c = 0; c < channels; c += kLanes) {
      Floats low = load(lowest + c);
      Floats high = load(highest + c);
      Floats total = splat(0.0F);
      Floats energy = splat(0.0F);
      for (int64_t row = first; row < end; ++row) {
        const Floats x = load(values + row * channels + c);
        low = hn::Min(low, x);
        high = hn::Max(high, x);
        total = hn::Add(total, x);
        energy = hn::Add(energy, hn::Mul(x, x));
      }
      store(low, lowest + c, channels - c);
      store(high, highest + c, channels - c);
      store(hn::Add(total, load(sums + c)), sums + c, channels - c);
      store(hn::Add(energy, load(squares + c)), squares + c, channels - c);
    }
  }
}

}  // namespace
}  // namespace omf::simd
