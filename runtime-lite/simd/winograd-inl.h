#pragma once

// The transforms of Winograd's F(2x2, 3x3); backends/cpu/winograd.cpp explains them.

#include "runtime-lite/simd/tile_writer-inl.h"

namespace omf::simd {
namespace {

/// Multiplies four values, `stride` apart, by the matrix B'.
HWY_INLINE void transform_inputs(Floats* d, ptrdiff_t stride) {
  const Floats d0 = d[0], d1 = d[stride], d2 = d[2 * stride], d3 = d[3 * stride];
  d[0] = hn::Sub(d0, d2);
  d[stride] = hn::Add(d1, d2);
  d[2 * stride] = hn::Sub(d2, d1);
  d[3 * stride] = hn::Sub(d1, d3);
}

inline void winograd_input(const float* const* pixels, int64_t channels, float* points, int64_t point_stride) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Floats d[kWinogradPoints];
    OMF_UNROLL for (int i = 0; i < kWinogradPoints; ++i) d[i] = load(pixels[i] + c);
    OMF_UNROLL for (int column = 0; column < 4; ++column) transform_inputs(d + column, 4);
    OMF_UNROLL for (int row = 0; row < 4; ++row) transform_inputs(d + ptrdiff_t{4} * row, 1);
    float* to = points + c;
    OMF_UNROLL for (int i = 0; i < kWinogradPoints; ++i, to += point_stride) store(d[i], to);
  }
}

/// Row `half` of the matrix A' times three of four values: the first three, or the last.
HWY_INLINE Floats transform_products(int half, Floats a, Floats b, Floats c) {
  return half == 0 ? hn::Add(hn::Add(a, b), c) : hn::Sub(hn::Sub(a, b), c);
}

template <int kVectors = kPanelVectors>
void winograd_output(const WinogradRow& row, const Panel& panel, const float* bias, const Epilogue& epilogue,
                     const Destination& to) {
  if constexpr (kVectors > 1) {
    if (panel.vectors < kVectors) return winograd_output<kVectors - 1>(row, panel, bias, epilogue, to);
  }
  using Writer = TileWriter<float, kVectors>;
  HWY_ALIGN typename Writer::Buffer buffer;
  Writer writer(epilogue, to, panel.first_channel, panel.channels, buffer);
  const int half = row.lower ? 1 : 0;
  const int64_t stride = row.point_stride;
  const float* tile = row.products + stride * 4 * half;
  for (int64_t left = row.pixels; left > 0; left -= 2, tile += Writer::kWidth) {
    Floats sums[2][kVectors];
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
      const ptrdiff_t lane = ptrdiff_t{v} * kLanes;
      Floats columns[4];
      OMF_UNROLL for (int x = 0; x < 4; ++x) {
        const float* top = tile + x * stride + lane;
        columns[x] = transform_products(half, load(top), load(top + 4 * stride), load(top + 8 * stride));
      }
      OMF_UNROLL for (int x = 0; x < 2; ++x) {
        sums[x][v] = hn::Add(transform_products(x, columns[x], columns[x + 1], columns[x + 2]),
                             load(bias + panel.first_channel + lane));
      }
    }
    writer.write(sums, HWY_MIN(left, 2));
  }
  writer.flush();
}

}  // namespace
}  // namespace omf::simd
