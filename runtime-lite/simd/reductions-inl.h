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

template <class T, class Vector, class Fold>
HWY_INLINE Vector fold_window(const PixelWindow& window, int64_t channel, Vector total, Fold fold) {
  for (int64_t row = 0; row < window.rows; ++row) {
    const T* pixel = static_cast<const T*>(window.first) + row * window.row_stride + channel;
    for (int64_t col = 0; col < window.cols; ++col) total = fold(total, pixel + col * window.col_stride);
  }
  return total;
}

inline void window_sum(const PixelWindow& window, bool quantized, float* out) {
  const auto add = [](auto total, const auto* pixel) { return hn::Add(total, load(pixel)); };
  for (int64_t c = 0; c < window.channels; c += kLanes) {
    const Floats total = quantized ? to_floats(fold_window<uint8_t>(window, c, splat(0), add))
                                   : fold_window<float>(window, c, splat(0.0F), add);
    store(total, out + c, window.channels - c);
  }
}

template <class Tag, class T = hn::TFromD<Tag>>
HWY_INLINE void window_max_of(const PixelWindow& window, Tag tag, T lowest, void* out) {
  const auto larger = [=](auto largest, const T* pixel) { return hn::Max(largest, hn::LoadU(tag, pixel)); };
  for (int64_t c = 0; c < window.channels; c += hn::MaxLanes(tag)) {
    store_first(fold_window<T>(window, c, hn::Set(tag, lowest), larger), tag, static_cast<T*>(out) + c,
                window.channels - c);
  }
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
