#pragma once

#include <cstdint>

namespace omf {

enum class PixelFormat : uint8_t { kRgb, kBgr, kRgba, kGray, kYuv };

/// Eight-bit pixels, as they lie in memory.
struct ImageView {
  const uint8_t* pixels;
  int64_t width, height;
  PixelFormat format;
  int64_t row_bytes = 0;
  // For kYuv, which is BT.601 with one U and one V for each two by two pixels. They may share a plane, as in NV21.
  const uint8_t *u = nullptr, *v = nullptr;
  int64_t chroma_row_bytes = 0;
  int64_t chroma_step = 0;  ///< In bytes, from one U to the next.
  bool video_range = false;

  bool is_yuv() const { return format == PixelFormat::kYuv; }
  /// In the first plane.
  int64_t pixel_bytes() const {
    if (format == PixelFormat::kRgba) return 4;
    return format == PixelFormat::kRgb || format == PixelFormat::kBgr ? 3 : 1;
  }
};

}  // namespace omf
