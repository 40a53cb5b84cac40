#pragma once

// The register-tiled matrix product behind every dense layer.
//
// Its inner loop is a `Products` type, of which each instruction set and packing has its own. That names the `Scalar`
// of its sums and the tile_rows() that fit the registers, and its add() adds the first rows of A times a panel to a
// tile.

#include "runtime-lite/simd/tile_writer-inl.h"

#if OMF_NEON
#include "runtime-lite/simd/arm/products-inl.h"
#endif

namespace omf::simd {
namespace {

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

/// Broadcasts one step of each row to all lanes, which x86 does as part of the load.
///
/// Requires  the packing of `Lanes`, with rows of uint8 for quads.
/// Reads     up to 3 bytes past the end of each row, or a vector if there are corrections.
template <class Lanes>
struct BroadcastProducts {
  using Scalar = typename Lanes::Scalar;
  using Vector = typename Lanes::Vector;

  /// As many rows as leave registers for the weights and temporaries.
  static constexpr int tile_rows(int vectors) {
    if (kManyRegisters) return vectors == 4 ? 6 : 8;
    return std::is_same_v<Lanes, QuadLanes> && vectors == 2 ? 4 : 6;
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void add(const Matrix& a, const Panel& panel, Vector (&sums)[kRows][kVectors]) {
    const auto* packed = reinterpret_cast<const Scalar*>(panel.weights);
    const uint8_t* end = a.data + 4 * panel.steps;
    for (const uint8_t* step = a.data; step != end; step += 4, packed += ptrdiff_t{kVectors} * kLanes) {
      Vector weights[kVectors];
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(packed + ptrdiff_t{v} * kLanes);
      OMF_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vector input = splat(load_unaligned<Scalar>(step + r * a.row_bytes));
        OMF_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Lanes::accumulate(sums[r][v], input, weights[v]);
      }
    }
    if constexpr (std::is_same_v<Lanes, QuadLanes> && kQuadsSaturate) add_corrections(a, panel, sums);
  }
};

/// Multiplies as many rows as fill whole tiles, and takes them off `a` and `to`.
template <class Products, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(Matrix& a, const Panel& panel, const int32_t* biases, const Epilogue& epilogue,
                                 Destination& to) {
  using Scalar = typename Products::Scalar;
  using Writer = TileWriter<Scalar, kVectors>;
  HWY_ALIGN typename Writer::Buffer buffer;
  Writer writer(epilogue, to, panel.first_channel, panel.channels, buffer);
  const Scalar* bias = reinterpret_cast<const Scalar*>(biases) + panel.first_channel;
  Matrix left = a;
  for (; left.rows >= kRows; left.rows -= kRows, left.data += kRows * left.row_bytes) {
    typename Writer::Vector sums[kRows][kVectors];
    each_vector<kRows, kVectors>([&](int r, int v) OMF_INLINE { sums[r][v] = load(bias + ptrdiff_t{v} * kLanes); });
    Products::add(left, panel, sums);
    writer.write(sums);
  }
  writer.flush();
  to.first += (a.rows - left.rows) * to.stride;
  a = left;
}

template <class Products, int kVectors = kPanelVectors>
void multiply(const Matrix& rows, const Panel& panel, const int32_t* bias, const Epilogue& epilogue,
              const Destination& destination) {
  if constexpr (kVectors > 1) {
    if (panel.vectors < kVectors) return multiply<Products, kVectors - 1>(rows, panel, bias, epilogue, destination);
  }
  Matrix a = rows;
  Destination to = destination;
  constexpr int kRows = Products::tile_rows(kVectors);
  if (a.rows >= kRows) multiply_tiles<Products, kRows, kVectors>(a, panel, bias, epilogue, to);
  // One row alone waits for its own sums at every step, so what is left goes in twos for as long as it can.
  if (a.rows >= 2) multiply_tiles<Products, 2, kVectors>(a, panel, bias, epilogue, to);
  if (a.rows == 1) multiply_tiles<Products, 1, kVectors>(a, panel, bias, epilogue, to);
}

}  // namespace
}  // namespace omf::simd
