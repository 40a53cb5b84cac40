#pragma once

// Depthwise convolution, one vector of channels at a time. Input rows are copied once into a padded ring that stays in
// the first-level cache, so the inner loop has no border cases. Integer entries pair a pixel with its right-hand
// neighbour, so one multiply-add covers two taps.

#include "runtime-lite/simd/epilogue-inl.h"

namespace omf::simd {
namespace {

inline void fill_ring_row(const DepthwiseBand& band, const DepthwiseRows& plan, int64_t y, float* entries) {
  const LayerGeometry& g = *band.geometry;
  const int64_t channels = g.in_channels;
  const int64_t count = plan.entries;
  const bool inside = y >= 0 && y < g.in_height;
  const int64_t first = HWY_MIN(g.cols.pad_before, count);
  const int64_t end = inside ? HWY_MIN(first + g.in_width, count) : first;
  const float* row =
      reinterpret_cast<const float*>(band.image) + (inside ? y : 0) * g.in_width * channels + band.channel;
  int64_t entry = 0;
  for (; entry < first; ++entry) store(splat(0.0F), entries + entry * kLanes);
  for (; entry < end; ++entry, row += channels) store(load(row), entries + entry * kLanes);
  for (; entry < count; ++entry) store(splat(0.0F), entries + entry * kLanes);
}

inline void fill_ring_row(const DepthwiseBand& band, const DepthwiseRows& plan, int64_t y, int32_t* entries) {
  const LayerGeometry& g = *band.geometry;
  const int64_t channels = g.in_channels;
  const int64_t spacing = plan.spacing;
  const int64_t gap = g.cols.dilation;
  const int64_t width = y >= 0 && y < g.in_height ? g.in_width : 0;
  const uint8_t* row = band.image + y * width * channels + band.channel;
  const Ints zero = splat(band.input_zero);
  const int32_t* end = entries + plan.entries * kLanes;
  int64_t x = -g.cols.pad_before;
  const auto emit = [&](Ints left, Ints right) {
    hn::Store(hn::Or(left, hn::ShiftLeft<16>(right)), kI32, entries);
    entries += kLanes;
    x += spacing;
  };
  const auto pixel = [&](int64_t at) { return at >= 0 && at < width ? load(row + at * channels) : zero; };
  while (entries != end && x < 0) emit(pixel(x), pixel(x + gap));
  const int64_t inner_end = HWY_MIN(width - gap, x + (end - entries) / kLanes * spacing);
  if (spacing == gap) {
    Ints left = pixel(x);
    while (x < inner_end) {
      const Ints right = load(row + (x + gap) * channels);
      emit(left, right);
      left = right;
    }
  }
  while (x < inner_end) emit(load(row + x * channels), load(row + (x + gap) * channels));
  while (entries != end) emit(pixel(x), pixel(x + gap));
}

/// Sums kPixels adjacent outputs. `taps` holds, per step, the offset of the first pixel's entry.
template <class Lanes, int kPixels, class Scalar = typename Lanes::Scalar>
HWY_INLINE void depthwise_pixels(const Scalar* entries, int64_t pixel_stride, const int64_t* taps, int64_t steps,
                                 const Scalar* weights, typename Lanes::Vector bias, Scalar* out) {
  using Vector = typename Lanes::Vector;
  Vector sums[kPixels];
  OMF_UNROLL
  for (Vector& pixel : sums) pixel = bias;
  for (int64_t step = 0; step < steps; ++step) {
    const Vector weight = load(weights + step * kLanes);
    const Scalar* input = entries + taps[step];
    OMF_UNROLL
    for (int p = 0; p < kPixels; ++p) sums[p] = Lanes::accumulate(sums[p], load(input + p * pixel_stride), weight);
  }
  OMF_UNROLL
  for (int p = 0; p < kPixels; ++p) hn::Store(sums[p], hn::DFromV<Vector>(), out + ptrdiff_t{p} * kLanes);
}

template <class Lanes>
void depthwise(const DepthwiseBand& band, const DepthwiseRows& plan, const Epilogue& epilogue,
               const Destination& image) {
  using Scalar = typename Lanes::Scalar;
  constexpr int64_t kPixels = DepthwiseRows::kPixels;
  constexpr int64_t kTapsPerStep = std::is_same_v<Lanes, PairLanes> ? 2 : 1;
  const LayerGeometry& g = *band.geometry;
  const int64_t row_lanes = plan.entries * kLanes;
  const int64_t steps = g.rows.size * plan.steps;
  const int64_t pixel_stride = g.cols.stride / plan.spacing * kLanes;
  const int64_t step_stride = kTapsPerStep * g.cols.dilation / plan.spacing * kLanes;
  auto* taps = reinterpret_cast<int64_t*>(band.scratch);
  auto* ring = reinterpret_cast<Scalar*>(band.scratch + plan.ring_offset);
  const auto* weights = reinterpret_cast<const Scalar*>(band.weights);
  const auto bias = load(reinterpret_cast<const Scalar*>(band.bias) + band.channel);

  // Sums wait here, across rows of a narrow image, until there are enough to finish together.
  HWY_ALIGN Scalar sums[kFinishRows * kLanes];
  int64_t waiting = 0;
  Destination to = image;
  to.first += band.first_row * g.out_width * to.stride;
  const auto flush = [&] {
    finish(Column<Scalar>{sums, waiting, kLanes, band.channel, g.out_channels - band.channel}, epilogue, to);
    to.first += waiting * to.stride;
    waiting = 0;
  };

  int64_t top_slot = 0;  // Where the window's first row is in the ring.
  int64_t kept = 0;      // How many of its rows the previous window left there.
  const auto wrap = [&](int64_t slot) { return slot >= plan.ring ? slot - plan.ring : slot; };
  for (int64_t y = band.first_row; y < band.end_row; ++y) {
    const int64_t top = y * g.rows.stride - g.rows.pad_before;
    for (int64_t r = kept; r < plan.ring; ++r)
      fill_ring_row(band, plan, top + r, ring + wrap(top_slot + r) * row_lanes);
    for (int64_t r = 0, step = 0; r < g.rows.size; ++r) {
      const int64_t row = wrap(top_slot + r * g.rows.dilation) * row_lanes;
      for (int64_t c = 0; c < plan.steps; ++c) taps[step++] = row + c * step_stride;
    }
    for (int64_t x = 0; x < g.out_width; x += kPixels) {
      if (waiting + kPixels > kFinishRows) flush();
      const Scalar* entries = ring + x * pixel_stride;
      Scalar* out = sums + waiting * kLanes;
      if (g.out_width - x <= kPixels / 2) {
        depthwise_pixels<Lanes, kPixels / 2>(entries, pixel_stride, taps, steps, weights, bias, out);
      } else if (pixel_stride == kLanes) {  // Constant offsets are cheaper to address.
        depthwise_pixels<Lanes, kPixels>(entries, kLanes, taps, steps, weights, bias, out);
      } else {
        depthwise_pixels<Lanes, kPixels>(entries, pixel_stride, taps, steps, weights, bias, out);
      }
      waiting += HWY_MIN(kPixels, g.out_width - x);
    }
    kept = HWY_MAX(0, plan.ring - g.rows.stride);
    top_slot = kept == 0 ? 0 : wrap(top_slot + g.rows.stride);
  }
  flush();
}

}  // namespace
}  // namespace omf::simd
