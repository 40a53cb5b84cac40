#pragma once

// Positions in a picture are continuous: its top left corner is (0, 0), and the centre of that pixel (0.5, 0.5).

#include <cstdint>
#include <optional>

namespace omf {

struct ImageSize {
  int64_t width, height;
};

struct ImageRect {
  int64_t left, top, width, height;
};

struct ImagePoint {
  double x, y;
};

struct AffineMap {
  double xx = 1, xy = 0, x0 = 0;
  double yx = 0, yy = 1, y0 = 0;

  ImagePoint operator()(ImagePoint at) const { return {xx * at.x + xy * at.y + x0, yx * at.x + yy * at.y + y0}; }
  /// The map that applies `first` and then this one.
  AffineMap after(const AffineMap& first) const;
  /// Takes one rectangle to another.
  static AffineMap between(const ImageRect& from, const ImageRect& to);
};

/// How a picture lies on its sensor. From upright, its axes are first flipped and then swapped.
struct Orientation {
  bool flips_x = false, flips_y = false, swaps_axes = false;

  /// Of a picture that is upright after that many quarter turns clockwise and then, perhaps, a swap of left and right.
  static Orientation of(int quarter_turns, bool mirrored);

  /// It is its own inverse.
  ImageSize turned(ImageSize size) const { return swaps_axes ? ImageSize{size.height, size.width} : size; }
  /// For a picture whose upright size is `whole`.
  ImageRect to_sensor(ImageRect upright, ImageSize whole) const;
  AffineMap to_sensor(ImageSize whole) const;
};

/// Which part of a frame a model is to see. It has at most one of a crop and a warp, both in upright pixels.
struct PictureFraming {
  Orientation orientation;
  std::optional<ImageRect> crop;
  std::optional<AffineMap> warp;  ///< From the model's input to the frame. It takes the place of the stored resizing.

  /// The crop, or else all of a frame of that size on the sensor.
  ImageRect part_of(ImageSize sensor) const {
    const ImageSize upright = orientation.turned(sensor);
    return crop.value_or(ImageRect{0, 0, upright.width, upright.height});
  }
};

}  // namespace omf
