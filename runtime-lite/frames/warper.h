#pragma once

#include <vector>

#include "runtime-lite/frames/framing.h"
#include "runtime-lite/frames/pixel_reader.h"

namespace omf {

/// Samples a picture bilinearly through an affine map, as Pillow's `transform` does, with four bytes to a pixel.
class Warper {
 public:
  static constexpr int64_t kNeighbours = 4;

  void reserve(int64_t width);
  /// Writes the pixels of row `y` of a canvas that `to_image` takes into the picture, and leaves the others.
  void draw_row(const ImageView& image, PixelReader& reader, const AffineMap& to_image, int64_t y, int64_t width,
                uint8_t* row);

 private:
  struct Blend {
    int64_t x;
    float right, lower;  ///< The shares of those neighbours.
  };

  std::vector<Blend> blends_;
  std::vector<PixelPosition> neighbours_;  ///< For each blend the upper two, and then the lower two.
};

}  // namespace omf
