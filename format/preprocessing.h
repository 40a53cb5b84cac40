#pragma once

#include <cstdint>
#include <vector>

namespace omf {

enum class Color : uint8_t { kRgb, kBgr, kGray, kLast = kGray };
enum class Layout : uint8_t { kNchw, kNhwc, kLast = kNhwc };

enum class Fit : uint8_t {
  kStretch,
  kCenterCrop,
  kLetterbox,          ///< The picture sits in the top left corner.
  kLetterboxCentered,  ///< The picture sits in the middle, as YOLO expects.
  kLast = kLetterboxCentered,
};

/// How a picture becomes the model's input. The input's shape gives the size.
struct Preprocessing {
  Color color = Color::kRgb;
  Layout layout = Layout::kNchw;
  Fit fit = Fit::kStretch;
  int32_t short_side = 0;  ///< For kCenterCrop: the size before cropping, or 0 for the least that covers the input.
  uint8_t pad_value = 0;   ///< For letterboxes.
  /// (pixel - mean) / deviation, on the 0 to 255 scale and in the order of `color`. One value serves all channels.
  std::vector<float> mean{0}, deviation{1};

  int64_t channels() const { return color == Color::kGray ? 1 : 3; }
};

}  // namespace omf
