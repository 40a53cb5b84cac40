#include "runtime-lite/frames/warper.h"

#include <algorithm>
#include <cmath>

namespace omf {
namespace {

/// The two pixels whose centres lie around a position on an axis. At an edge they are the same.
struct Between {
  Between(double position, int64_t length) {
    const double before = std::floor(position - 0.5);
    share_of_second = static_cast<float>(position - 0.5 - before);
    first = static_cast<int32_t>(std::max(before, 0.0));
    second = static_cast<int32_t>(std::min(before + 1, static_cast<double>(length - 1)));
  }

  int32_t first, second;
  float share_of_second;
};

}  // namespace

void Warper::reserve(int64_t width) {
  blends_.reserve(width);
  neighbours_.reserve(kNeighbours * width);
}

void Warper::draw_row(const ImageView& image, PixelReader& reader, const AffineMap& to_image, int64_t y, int64_t width,
                      uint8_t* row) {
  blends_.clear();
  neighbours_.clear();
  for (int64_t x = 0; x < width; ++x) {
    const ImagePoint at = to_image({static_cast<double>(x) + 0.5, static_cast<double>(y) + 0.5});
    const bool is_inside =
        at.x >= 0 && at.x < static_cast<double>(image.width) && at.y >= 0 && at.y < static_cast<double>(image.height);
    if (!is_inside) continue;
    const Between across(at.x, image.width);
    const Between down(at.y, image.height);
    blends_.push_back({x, across.share_of_second, down.share_of_second});
    for (const int32_t line : {down.first, down.second}) {
      for (const int32_t column : {across.first, across.second}) neighbours_.push_back({column, line});
    }
  }

  const PixelRun pixels = reader.gather(image, neighbours_);
  const uint8_t* corner = pixels.first;
  for (const Blend& blend : blends_) {
    for (int64_t channel = 0; channel < 3; ++channel) {
      const auto level = [&](int64_t neighbour) -> float { return corner[neighbour * pixels.step + channel]; };
      const float upper = level(0) + (level(1) - level(0)) * blend.right;
      const float lower = level(2) + (level(3) - level(2)) * blend.right;
      row[4 * blend.x + channel] = static_cast<uint8_t>(std::lrint(upper + (lower - upper) * blend.lower));
    }
    corner += kNeighbours * pixels.step;
  }
}

}  // namespace omf
