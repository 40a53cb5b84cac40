#pragma once

// Depthwise convolution, one group of channels at a time. Input rows are staged in a ring of padded planes that stays
// in the first-level cache, so the inner loop has no border cases and constant strides. DepthwisePlanes has a drawing.

#include "runtime-lite/simd/depthwise_entries-inl.h"
#include "runtime-lite/simd/tile_writer-inl.h"

namespace omf::simd {
namespace {

/// The planes that the window of one output row reads.
template <class Entries, int kVectors>
class PlaneRing {
 public:
  using Scalar = typename Entries::Scalar;
  /// The size of a pixel's entries, in lanes.
  static constexpr int64_t kPixelLanes = int64_t{kVectors} / Entries::kSums * kLanes;

  explicit PlaneRing(const DepthwiseBand& band)
      : band_(band),
        plane_lanes_(band.planes.columns * kPixelLanes),
        spacing_lanes_(band.planes.spacing * plane_lanes_),
        begin_(reinterpret_cast<Scalar*>(band.scratch)),
        end_(begin_ + band.planes.ring() * plane_lanes_),
        top_(begin_),
        top_row_(band.first_row * band.geometry->rows.stride - band.geometry->rows.pad_before),
        first_inside_(HWY_MIN(band.geometry->cols.pad_before, band.planes.columns)),
        inside_(HWY_MIN(band.geometry->in_width, band.planes.columns - first_inside_)) {
    for (Input& element : padding_) element = static_cast<Input>(band.input_zero);
    const Input* rows[Entries::kRows];
    for (const Input*& row : rows) row = padding_;
    Pixel padding;
    padding.read(rows);
    // The columns beside the image are written once.
    for (Scalar* plane = begin_; plane != end_; plane += plane_lanes_) {
      for (int64_t x = 0; x < first_inside_; ++x) padding.write(plane + x * kPixelLanes);
      for (int64_t x = first_inside_ + inside_; x < band.planes.columns; ++x) padding.write(plane + x * kPixelLanes);
    }
  }

  /// Moves down to the window whose first input row is `row`, and gives its phase.
  HWY_INLINE int64_t move_to(int64_t row) {
    const DepthwisePlanes& planes = band_.planes;
    for (; row - top_row_ >= planes.pitch; top_row_ += planes.pitch) {
      top_ = wrap(top_ + plane_lanes_);
      staged_ = HWY_MAX(staged_ - 1, 0);
    }
    for (; staged_ < planes.ring(); ++staged_) {
      stage(top_row_ + staged_ * planes.pitch, wrap(top_ + staged_ * plane_lanes_));
    }
    return row - top_row_;
  }

  HWY_INLINE const Scalar* first_plane() const { return top_; }
  /// The same place in the window's next plane.
  HWY_INLINE const Scalar* next_plane(const Scalar* entries) const { return wrap(entries + spacing_lanes_); }

 private:
  using Input = typename Entries::Input;
  using Pixel = typename Entries::template Pixel<kVectors>;

  template <class Pointer>
  HWY_INLINE Pointer wrap(Pointer plane) const {
    return plane >= end_ ? plane - (end_ - begin_) : plane;
  }

  HWY_NOINLINE void stage(int64_t first_row, Scalar* plane) const {
    const LayerGeometry& g = *band_.geometry;
    const Input* image = reinterpret_cast<const Input*>(band_.image) + band_.channel;
    const Input* rows[Entries::kRows];
    int64_t steps[Entries::kRows];
    OMF_UNROLL for (int r = 0; r < Entries::kRows; ++r) {
      const int64_t y = first_row + r * g.rows.dilation;
      const bool inside = y >= 0 && y < g.in_height;
      rows[r] = inside ? image + y * g.in_width * g.in_channels : padding_;
      steps[r] = inside ? g.in_channels : 0;
    }
    Scalar* to = plane + first_inside_ * kPixelLanes;
    int64_t left = inside_;
    const auto copy = [&](auto together) OMF_INLINE {
      for (; left >= together; left -= together, to += together * kPixelLanes) {
        Pixel pixels[together];
        OMF_UNROLL for (Pixel& pixel : pixels) {
          pixel.read(rows);
          OMF_UNROLL for (int r = 0; r < Entries::kRows; ++r) rows[r] += steps[r];
        }
        OMF_UNROLL for (int p = 0; p < together.value; ++p) pixels[p].write(to + p * kPixelLanes);
      }
    };
    // An in-order core needs other loads to go on with while it waits for the first.
    if constexpr (OMF_NEON) copy(std::integral_constant < int, Entries::kSums == 2 ? 4 : 2 > ());
    copy(std::integral_constant<int, 1>());
  }

  const DepthwiseBand& band_;
  int64_t plane_lanes_, spacing_lanes_;
  Scalar *begin_, *end_, *top_;
  int64_t top_row_;     ///< The input row at which the plane at top_ starts.
  int64_t staged_ = 0;  ///< How many planes from top_ on are up to date.
  int64_t first_inside_, inside_;
  Input padding_[HWY_MAX(kVectors * kLanes, kByteLanes)];
};

/// The columns of a window that has no dilation, known when compiling: neighbouring pixels then share their loads.
template <int kSize, int kStride>
struct FixedColumns {
  template <class Entries, int kPixels, int kVectors, class Scalar, class Vector>
  static HWY_INLINE void add(const Window& /*cols*/, const Scalar* entries, const Scalar* weights,
                             Vector (&sums)[kPixels][kVectors]) {
    constexpr int kRegisters = kVectors / Entries::kSums;
    constexpr int kSpan = (kPixels - 1) * kStride + kSize;
    OMF_UNROLL for (int i = 0; i < kRegisters; ++i) {
      Vector taps[kSize], inputs[kSpan];
      OMF_UNROLL for (int column = 0; column < kSize; ++column) {
        taps[column].raw = in_order(load(weights + ptrdiff_t{column * kRegisters + i} * kLanes).raw);
      }
      OMF_UNROLL for (int x = 0; x < kSpan; ++x) inputs[x].raw =
          in_order(load(entries + ptrdiff_t{x * kRegisters + i} * kLanes).raw);
      OMF_UNROLL for (int column = 0; column < kSize; ++column) {
        OMF_UNROLL for (int p = 0; p < kPixels; ++p) {
          Entries::accumulate(&sums[p][i * Entries::kSums], inputs[p * kStride + column], taps[column]);
        }
      }
    }
  }
};

struct AnyColumns {
  template <class Entries, int kPixels, int kVectors, class Scalar, class Vector>
  static HWY_INLINE void add(const Window& cols, const Scalar* entries, const Scalar* weights,
                             Vector (&sums)[kPixels][kVectors]) {
    constexpr int kRegisters = kVectors / Entries::kSums;
    constexpr int64_t kPixelLanes = int64_t{kRegisters} * kLanes;
    for (int64_t left = cols.size; left > 0; --left, entries += cols.dilation * kPixelLanes, weights += kPixelLanes) {
      each_vector<kRegisters, kPixels>([&](int i, int p) OMF_INLINE {
        const ptrdiff_t lane = ptrdiff_t{i} * kLanes;
        Entries::accumulate(&sums[p][i * Entries::kSums], load(entries + p * cols.stride * kPixelLanes + lane),
                            load(weights + lane));
      });
    }
  }
};

/// Writes epilogue(window * weights + bias) for a band of rows.
///
/// Requires  planes and weights that are laid out for `Entries`, and a window that `Columns` covers.
/// Reads     whole vectors of channels, so less than kSlackBytes past the last channel of a pixel.
/// Ensures   the same sums as naive::layer in the tests.
template <class Entries, int kVectors, class Columns>
HWY_NOINLINE void convolve_band(const DepthwiseBand& band, const Epilogue& epilogue, Destination to) {
  using Scalar = typename Entries::Scalar;
  using Ring = PlaneRing<Entries, kVectors>;
  using Writer = TileWriter<Scalar, kVectors>;
  constexpr int kPixels = kManyRegisters && kVectors == 1 ? DepthwisePlanes::kMostPixels : 4;
  const LayerGeometry& g = *band.geometry;
  const Window cols = g.cols;
  const int64_t plane_weights = cols.size * Ring::kPixelLanes;
  const int64_t phase_weights = band.planes.per_window * plane_weights;
  const int64_t tile_lanes = kPixels * cols.stride * Ring::kPixelLanes;
  const Scalar* bias = reinterpret_cast<const Scalar*>(band.bias) + band.channel;

  Ring ring(band);
  to.first += band.first_row * g.out_width * to.stride;
  HWY_ALIGN typename Writer::Buffer buffer;
  Writer writer(epilogue, to, band.channel, g.out_channels - band.channel, buffer);
  for (int64_t y = band.first_row; y < band.end_row; ++y) {
    const int64_t phase = ring.move_to(y * g.rows.stride - g.rows.pad_before);
    const Scalar* first_weights = reinterpret_cast<const Scalar*>(band.weights) + phase * phase_weights;
    const Scalar* first_entries = ring.first_plane();
    for (int64_t left = g.out_width; left > 0; left -= kPixels, first_entries += tile_lanes) {
      typename Writer::Vector sums[kPixels][kVectors];
      each_vector<kPixels, kVectors>([&](int p, int v) OMF_INLINE { sums[p][v] = load(bias + ptrdiff_t{v} * kLanes); });
      const Scalar* entries = first_entries;
      for (const Scalar* weights = first_weights;; entries = ring.next_plane(entries)) {
        Columns::template add<Entries>(cols, entries, weights, sums);
        weights += plane_weights;
        if (weights == first_weights + phase_weights) break;
      }
      writer.write(sums, HWY_MIN(left, kPixels));
    }
  }
  writer.flush();
}

template <class Entries, int kVectors = kPanelVectors>
void depthwise(const DepthwiseBand& band, const Epilogue& epilogue, const Destination& to) {
  if constexpr (kVectors > Entries::kLeastVectors) {
    if (band.vectors < kVectors) return depthwise<Entries, kVectors / 2>(band, epilogue, to);
  }
  if constexpr (kLanes > 1) {
    const Window& cols = band.geometry->cols;
    const auto is = [&](int size, int stride) {
      return cols.size == size && cols.stride == stride && cols.dilation == 1;
    };
    if (is(3, 1)) return convolve_band<Entries, kVectors, FixedColumns<3, 1>>(band, epilogue, to);
    if (is(3, 2)) return convolve_band<Entries, kVectors, FixedColumns<3, 2>>(band, epilogue, to);
    if (is(5, 1)) return convolve_band<Entries, kVectors, FixedColumns<5, 1>>(band, epilogue, to);
  }
  convolve_band<Entries, kVectors, AnyColumns>(band, epilogue, to);
}

template <class Entries>
constexpr DepthwiseRoutine depthwise_routine() {
  return {Entries::kRows, Entries::kValueBytes, Entries::kLeastVectors, Entries::kInputOffset, depthwise<Entries>};
}

}  // namespace
}  // namespace omf::simd
