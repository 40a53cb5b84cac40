#pragma once

// The register-tiled matrix product behind every dense layer, for all three packings.

#include "runtime-lite/simd/epilogue-inl.h"

namespace omf::simd {
namespace {

constexpr bool kManyRegisters = OMF_AVX512 || OMF_NEON;
constexpr int kPanelVectors = kManyRegisters ? 4 : 2;

/// As many rows as leave registers for the weights and temporaries. Each divides kFinishRows.
template <class Lanes>
constexpr int tile_rows(int vectors) {
  if (kManyRegisters) return vectors == 4 ? 6 : 8;
  return std::is_same_v<Lanes, QuadLanes> && vectors == 2 ? 4 : 6;
}

template <int kRows, int kVectors>
HWY_INLINE void add_corrections(const Matrix& a, const Panel& panel, Ints (&sums)[kRows][kVectors]) {
  const int32_t* correction = panel.corrections;
  const int32_t* first_step = panel.correction_steps;
  OMF_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    for (int left = panel.correction_counts[v]; left > 0; --left, ++first_step, correction += ptrdiff_t{2} * kLanes) {
      const auto picks = hn::IndicesFromVec(kI32, load(correction));
      const Ints weights = load(correction + kLanes);
      const uint8_t* window = a.data + ptrdiff_t{4} * *first_step;
      OMF_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Ints quads = load(reinterpret_cast<const int32_t*>(window + r * a.row_bytes));
        sums[r][v] = QuadLanes::accumulate(sums[r][v], hn::TableLookupLanes(quads, picks), weights);
      }
    }
  }
}

/// Writes the sums of the first kRows rows of `a` to `out`, as [kRows][kVectors][lanes].
template <class Lanes, int kRows, int kVectors, class Scalar = typename Lanes::Scalar>
HWY_NOINLINE void multiply_tile(const Matrix& a, const Panel& panel, const Scalar* bias, Scalar* out) {
  using Vector = typename Lanes::Vector;
  Vector sums[kRows][kVectors];
  OMF_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    OMF_UNROLL
    for (int r = 0; r < kRows; ++r) sums[r][v] = load(bias + ptrdiff_t{v} * kLanes);
  }
  const auto* packed = reinterpret_cast<const Scalar*>(panel.weights);
  const int64_t row_bytes = a.row_bytes;
  const uint8_t* end = a.data + 4 * panel.steps;
  for (const uint8_t* step = a.data; step != end; step += 4, packed += ptrdiff_t{kVectors} * kLanes) {
    Vector weights[kVectors];
    OMF_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = load(packed + ptrdiff_t{v} * kLanes);
    OMF_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector input = splat(load_unaligned<Scalar>(step + r * row_bytes));
      OMF_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Lanes::accumulate(sums[r][v], input, weights[v]);
    }
  }
  if constexpr (std::is_same_v<Lanes, QuadLanes> && kQuadsSaturate) add_corrections(a, panel, sums);
  OMF_UNROLL
  for (int r = 0; r < kRows; ++r) {
    OMF_UNROLL
    for (int v = 0; v < kVectors; ++v)
      hn::Store(sums[r][v], hn::DFromV<Vector>(), out + ptrdiff_t{r * kVectors + v} * kLanes);
  }
}

template <class Lanes, int kVectors>
void multiply_panel(const Matrix& a, const Panel& panel, const int32_t* biases, const Epilogue& epilogue,
                    Destination to) {
  using Scalar = typename Lanes::Scalar;
  constexpr int kRows = tile_rows<Lanes>(kVectors);
  constexpr int64_t kWidth = int64_t{kVectors} * kLanes;
  constexpr int64_t kBatch = 24;
  HWY_ALIGN Scalar sums[kBatch * kWidth];
  const auto* bias = reinterpret_cast<const Scalar*>(biases) + panel.first_channel;
  for (int64_t first = 0; first < a.rows; first += kBatch, to.first += kBatch * to.stride) {
    const int64_t rows = HWY_MIN(kBatch, a.rows - first);
    int64_t row = 0;
    const auto tiles = [&](auto height) {
      for (; row + height <= rows; row += height) {
        const Matrix tile{a.data + (first + row) * a.row_bytes, height, a.row_bytes};
        multiply_tile<Lanes, height, kVectors>(tile, panel, bias, sums + row * kWidth);
      }
    };
    tiles(std::integral_constant<int, kRows>());
    tiles(std::integral_constant<int, 4>());
    tiles(std::integral_constant<int, 1>());
    if constexpr (std::is_same_v<Scalar, int32_t>) {
      if (epilogue.linear && epilogue.quantized_result && (to.residual == nullptr || epilogue.quantized_residual)) {
        const Column<int32_t> all{sums, rows, kWidth, panel.first_channel, panel.channels};
        to.residual == nullptr ? finish_rows<kVectors, false>(all, epilogue, to)
                               : finish_rows<kVectors, true>(all, epilogue, to);
        continue;
      }
    }
    for (int64_t lane = 0; lane < panel.channels; lane += kLanes) {
      finish(Column<Scalar>{sums + lane, rows, kWidth, panel.first_channel + lane, panel.channels - lane}, epilogue,
             to);
    }
  }
}

template <class Lanes, int kVectors = kPanelVectors>
void multiply_as(const Matrix& a, const Panel& panel, const int32_t* bias, const Epilogue& epilogue,
                 const Destination& to) {
  if constexpr (kVectors > 1) {
    if (panel.vectors < kVectors) return multiply_as<Lanes, kVectors - 1>(a, panel, bias, epilogue, to);
  }
  multiply_panel<Lanes, kVectors>(a, panel, bias, epilogue, to);
}

inline void multiply(const Matrix& a, const Panel& panel, const int32_t* bias, const Epilogue& epilogue,
                     const Destination& to) {
  if (panel.packing == Packing::kFloat) return multiply_as<FloatLanes>(a, panel, bias, epilogue, to);
  if constexpr (kQuadsSaturate) {
    if (panel.packing == Packing::kPairs) return multiply_as<PairLanes>(a, panel, bias, epilogue, to);
  }
  multiply_as<QuadLanes>(a, panel, bias, epilogue, to);
}

}  // namespace
}  // namespace omf::simd
