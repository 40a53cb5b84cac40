#pragma once

#include <vector>

#include "runtime-lite/frames/framing.h"
#include "runtime-lite/frames/pixel_reader.h"
#include "runtime-lite/simd/routines.h"

namespace omf {

/// Resizes part of a picture onto a canvas, one row after the other, with four bytes to a pixel. It gives the bytes of
/// Pillow's `resize` with BILINEAR, which is antialiased and works across first.
class Resizer {
 public:
  /// After it, no picture with sides of up to `longest_side` makes it allocate, for this canvas or one turned.
  void reserve(int64_t longest_side, ImageSize canvas);
  /// `part` of the picture is to cover `place`, which may reach beyond the canvas.
  void start(const ImageRect& part, const ImageRect& place, ImageSize canvas);
  /// Writes what the picture covers of row `y` of the canvas. Rows are asked for in order.
  void draw_row(const ImageView& image, PixelReader& reader, int64_t y, uint8_t* row);

 private:
  /// Triangle filters along one axis. Shrinking widens them, so that every input pixel counts.
  struct Filters {
    /// For outputs [begin, end) of `outputs`.
    void compute(int64_t inputs, int64_t outputs, int64_t begin, int64_t end);

    std::vector<simd::Filter> list;
    std::vector<int32_t> weights;
    int64_t most_taps = 0;
  };

  uint8_t* narrowed_row(int64_t y) { return &narrowed_[(y - first_held_) * row_bytes_]; }

  ImageRect part_{};
  int64_t left_ = 0, top_ = 0;  ///< Of what the picture covers of the canvas.
  Filters cols_, rows_;
  /// Rows [first_held_, end_held_) of the part, resized across. It is a window that slides down.
  std::vector<uint8_t> narrowed_;
  int64_t row_bytes_ = 0, first_held_ = 0, end_held_ = 0;
};

}  // namespace omf
