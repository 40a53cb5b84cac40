#pragma once

// The commonest depthwise convolution, for CPUs with an exact four-way dot product. Each lane holds a column of the
// window, so one instruction covers three taps. At stride 1 a fourth row lets two output rows share their columns.

#include "runtime-lite/simd/epilogue-inl.h"

namespace omf::simd {
namespace {

/// Reads an image from left to right, kRows rows at a time and one byte of a lane for each.
template <int kRows>
class ColumnReader {
 public:
  /// `padding` is one pixel.
  ColumnReader(const DepthwiseBand& band, int64_t top, const uint8_t* padding)
      : x_(-band.geometry->cols.pad_before),
        width_(band.geometry->in_width),
        padding_(splat(load_unaligned<int32_t>(padding))) {
    const LayerGeometry& g = *band.geometry;
    OMF_UNROLL for (int r = 0; r < kRows; ++r) {
      const bool inside = top + r >= 0 && top + r < g.in_height;
      pixels_[r] = inside ? band.image + (top + r) * g.in_width * g.in_channels + band.channel : padding;
      steps_[r] = inside ? g.in_channels : 0;
    }
  }

  HWY_INLINE Ints next() {
    if (static_cast<uint64_t>(x_++) >= width_) return padding_;
    Ints column = hn::Or(take(0), hn::Or(hn::ShiftLeft<8>(take(1)), hn::ShiftLeft<16>(take(2))));
    if constexpr (kRows == 4) column = hn::Or(column, hn::ShiftLeft<24>(take(3)));
    return column;
  }

 private:
  HWY_INLINE Ints take(int row) {
    const Ints pixel = load(pixels_[row]);
    pixels_[row] += steps_[row];
    return pixel;
  }

  int64_t x_;
  uint64_t width_;
  Ints padding_;
  const uint8_t* pixels_[kRows];
  int64_t steps_[kRows];
};

/// Writes the sums of output row y and, at stride 1, of the next one.
template <int kStride>
HWY_INLINE void sum_rows(const DepthwiseBand& band, int64_t y, const uint8_t* padding, int32_t* sums) {
  const int64_t row_lanes = band.geometry->out_width * kLanes;
  const Ints bias = load(band.bias + band.channel);
  const Ints weights[3] = {load(band.weights), load(band.weights + kLanes), load(band.weights + ptrdiff_t{2} * kLanes)};
  const Ints lower[3] = {hn::ShiftLeft<8>(weights[0]), hn::ShiftLeft<8>(weights[1]), hn::ShiftLeft<8>(weights[2])};
  ColumnReader<kStride == 1 ? 4 : 3> columns(band, y * kStride - band.geometry->rows.pad_before, padding);
  Ints left = columns.next();
  Ints middle = kStride == 1 ? columns.next() : left;
  for (const int32_t* end = sums + row_lanes; sums != end; sums += kLanes) {
    if constexpr (kStride == 2) middle = columns.next();
    const Ints right = columns.next();
    const auto window = [&](const Ints(&w)[3]) {
      return QuadLanes::accumulate(QuadLanes::accumulate(QuadLanes::accumulate(bias, left, w[0]), middle, w[1]), right,
                                   w[2]);
    };
    hn::Store(window(weights), kI32, sums);
    if constexpr (kStride == 1) hn::Store(window(lower), kI32, sums + row_lanes);
    left = kStride == 1 ? middle : right;
    middle = right;
  }
}

inline void depthwise3x3(const DepthwiseBand& band, const DepthwiseRows& /*ring*/, const Epilogue& epilogue,
                         const Destination& image) {
  const LayerGeometry& g = *band.geometry;
  HWY_ALIGN uint8_t padding[hn::MaxLanes(kF32) * 4];
  std::memset(padding, band.input_zero, sizeof(padding));
  auto* sums = reinterpret_cast<int32_t*>(band.scratch);
  Destination to = image;
  to.first += band.first_row * g.out_width * to.stride;
  for (int64_t y = band.first_row; y < band.end_row;) {
    int64_t waiting = 0;
    while (y < band.end_row && waiting < DepthwiseRows::kWaitingPixels) {
      const int64_t rows = g.rows.stride == 1 ? HWY_MIN(2, band.end_row - y) : 1;
      g.rows.stride == 1 ? sum_rows<1>(band, y, padding, sums + waiting * kLanes)
                         : sum_rows<2>(band, y, padding, sums + waiting * kLanes);
      y += rows;
      waiting += rows * g.out_width;
    }
    finish(Column<int32_t>{sums, waiting, kLanes, band.channel, g.out_channels - band.channel}, epilogue, to);
    to.first += waiting * to.stride;
  }
}

}  // namespace
}  // namespace omf::simd
