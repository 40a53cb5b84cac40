#pragma once

#include <vector>

#include "runtime-lite/frames/image_view.h"

namespace omf {

struct PixelPosition {
  int32_t x, y;
};

/// Pixels in a reader's memory, where a vector may be read past the last. They last until its next call.
struct PixelRun {
  const uint8_t* first;
  int64_t step;  ///< In bytes.
};

/// Gives a picture's pixels in its own order of colours, with YUV as RGB, or in gray.
class PixelReader {
 public:
  explicit PixelReader(bool to_gray) : to_gray_(to_gray) {}

  /// After it, neither call below allocates for up to `count` pixels.
  void reserve(int64_t count);
  PixelRun row(const ImageView& image, int64_t y, int64_t left, int64_t count);
  PixelRun gather(const ImageView& image, const std::vector<PixelPosition>& positions);

 private:
  uint8_t* first_plane() { return lines_.data(); }
  uint8_t* chroma() { return lines_.data() + line_bytes_; }
  /// Converts the `count` pixels in the two lines above.
  PixelRun convert(const ImageView& image, int64_t count, bool v_first);

  bool to_gray_;
  int64_t line_bytes_ = 0;
  std::vector<uint8_t> lines_;
};

}  // namespace omf
