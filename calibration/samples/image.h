#pragma once

#include <string>
#include <vector>

#include "format/bytes.h"
#include "runtime-lite/preprocess.h"

namespace omf {

/// A gray or RGB picture.
struct Image {
  /// 65535 / 255: one 8-bit level in a deep pixel.
  static constexpr int kDeepStep = 257;

  int64_t width = 0, height = 0, channels = 0;
  std::vector<uint8_t> pixels;
  /// For a file with more than 8 bits: the same values from 0 to 65535. Otherwise empty.
  std::vector<uint16_t> deep_pixels;

  ImageView view() const {
    return {.pixels = pixels.data(),
            .width = width,
            .height = height,
            .format = channels == 1 ? PixelFormat::kGray : PixelFormat::kRgb,
            .row_bytes = width * channels};
  }
  /// Makes room for the 8-bit pixels, if they are within the limit.
  void allocate(int64_t new_width, int64_t new_height, int64_t new_channels);
};

/// Decodes JPEG, PNG, BMP, WebP, TIFF, PPM or PGM, told apart by content, and turns the picture upright as its EXIF or
/// XMP data says. Alpha is dropped.
Image decode_image(const Bytes& file);
/// The same for a mask: a palette's indices are kept, as one channel, in place of its colours.
Image decode_mask_image(const Bytes& file);
/// Whether the header of a picture announces more than 8 bits.
bool has_deep_pixels(const Bytes& file);

/// The content of a file.
std::string encode_png(const Image& image);
std::string encode_jpeg(const Image& image);

/// Turns a picture into a model's input, as the device does. A deep picture keeps its precision if the input is of
/// floats: it comes on the same 0 to 255 scale, with fractions.
Tensor to_model_input(const Image& image, const Preprocessing& steps, const TensorType& input);
/// The reverse: the RGB picture that a model saw, resized and padded. Answers are in its pixels.
Image from_model_input(const Tensor& input, const Preprocessing& steps);

}  // namespace omf
