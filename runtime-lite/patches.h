#pragma once

#include <vector>

#include "format/ops/layers.h"

namespace omf {

/// Output positions along one axis that all read the same taps. A convolution has one phase per axis; a transposed
/// convolution has one per step of its stride, each of which is an ordinary convolution.
struct AxisPhase {
  int64_t first_output = 0, output_step = 1, count = 0;
  int64_t input_step = 1;
  std::vector<int64_t> taps;     ///< Indices into the window.
  std::vector<int64_t> offsets;  ///< Position i reads input i * input_step + offset for each tap. Ascending.
};

/// A grid of output pixels, and the input patch that each of them is the dot product of.
class Patches {
 public:
  /// The phases that together cover a layer's output.
  static std::vector<Patches> of(const LayerGeometry& geometry);

  const AxisPhase& rows() const { return rows_; }
  const AxisPhase& cols() const { return cols_; }
  int64_t pixels() const { return g_.batch * rows_.count * cols_.count; }
  /// Elements per patch.
  int64_t depth() const { return static_cast<int64_t>(rows_.taps.size() * cols_.taps.size()) * g_.group_inputs(); }
  /// Per tap of a patch, its index in the layer's window.
  std::vector<int64_t> window_taps() const;
  /// Whether every patch is simply its own input pixel.
  bool pointwise() const;
  /// The index in the layer's output of one of the grid's pixels.
  int64_t output_pixel(int64_t pixel) const;

  /// Copies `count` patches of one group, one after the other. Padding is filled with the byte `pad`. May write up to
  /// kSlackBytes past the last patch.
  void gather(const uint8_t* input, int64_t element_bytes, uint8_t pad, int64_t group, int64_t first_pixel,
              int64_t count, uint8_t* out) const;

 private:
  Patches(const LayerGeometry& geometry, AxisPhase rows, AxisPhase cols);

  LayerGeometry g_;
  AxisPhase rows_, cols_;
  int64_t inner_begin_ = 0, inner_end_ = 0;  ///< The columns that need no padding.
  /// A run is taps that are adjacent in memory. These are the offsets of a patch's runs from its first, in elements.
  std::vector<int64_t> run_starts_;
  int64_t taps_per_run_ = 1;
};

}  // namespace omf
