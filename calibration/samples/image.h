#pragma once

#include <vector>

#include "format/bytes.h"
#include "runtime-lite/preprocess.h"

namespace omf {

/// Eight-bit gray or RGB.
struct Image {
  int64_t width = 0, height = 0, channels = 0;
  std::vector<uint8_t> pixels;

  ImageView view() const {
    return {pixels.data(), width, height, channels == 1 ? PixelFormat::kGray : PixelFormat::kRgb, width * channels};
  }
  /// Makes room for the pixels, if they are within the limit.
  void allocate(int64_t new_width, int64_t new_height, int64_t new_channels);
};

/// Decodes JPEG, PNG or BMP, told apart by content, and turns the picture upright as its EXIF data says. Alpha is
/// dropped.
Image decode_image(const Bytes& file);

// The decoders behind it. `exif` receives the file's EXIF block from its TIFF header on, if there is one.
Image decode_jpeg(const Bytes& file, std::string& exif);
Image decode_png(const Bytes& file, std::string& exif);
Image decode_bmp(const Bytes& file);

}  // namespace omf
