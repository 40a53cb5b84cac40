#pragma once

#include <string>

#include "calibration/samples/image.h"

/// The decoders behind decode_image(), one for each format.
namespace omf {

/// A picture as its file has it. Of a deep one, only `deep_pixels` is filled in.
struct StoredImage {
  Image image;
  std::string exif, xmp;  ///< The file's blocks of metadata, if it has them.
};

enum class PixelMeaning : uint8_t { kColours, kClasses };

Image decode_bmp(const Bytes& file);
StoredImage decode_jpeg(const Bytes& file);
StoredImage decode_png(const Bytes& file, PixelMeaning meaning);
Image decode_pnm(const Bytes& file);
Image decode_tiff(const Bytes& file);
StoredImage decode_webp(const Bytes& file);

bool is_deep_png(const Bytes& file);
bool is_deep_pnm(const Bytes& file);
bool is_deep_tiff(const Bytes& file);

}  // namespace omf
