#include "runtime-lite/frames/framing.h"

#include <utility>

namespace omf {

AffineMap AffineMap::after(const AffineMap& first) const {
  const ImagePoint origin = (*this)({first.x0, first.y0});
  return {xx * first.xx + xy * first.yx, xx * first.xy + xy * first.yy, origin.x,
          yx * first.xx + yy * first.yx, yx * first.xy + yy * first.yy, origin.y};
}

AffineMap AffineMap::between(const ImageRect& from, const ImageRect& to) {
  const double across = static_cast<double>(to.width) / static_cast<double>(from.width);
  const double down = static_cast<double>(to.height) / static_cast<double>(from.height);
  return {across, 0,    static_cast<double>(to.left) - across * static_cast<double>(from.left),
          0,      down, static_cast<double>(to.top) - down * static_cast<double>(from.top)};
}

Orientation Orientation::of(int quarter_turns, bool mirrored) {
  const bool turn_flips_x = quarter_turns == 1 || quarter_turns == 2;
  return {turn_flips_x != mirrored, quarter_turns >= 2, quarter_turns % 2 == 1};
}

ImageRect Orientation::to_sensor(ImageRect upright, ImageSize whole) const {
  if (flips_x) upright.left = whole.width - upright.left - upright.width;
  if (flips_y) upright.top = whole.height - upright.top - upright.height;
  return swaps_axes ? ImageRect{upright.top, upright.left, upright.height, upright.width} : upright;
}

AffineMap Orientation::to_sensor(ImageSize whole) const {
  AffineMap flip;
  if (flips_x) flip.xx = -1, flip.x0 = static_cast<double>(whole.width);
  if (flips_y) flip.yy = -1, flip.y0 = static_cast<double>(whole.height);
  constexpr AffineMap kSwap{0, 1, 0, 1, 0, 0};
  return swaps_axes ? kSwap.after(flip) : flip;
}

}  // namespace omf
