#include "calibration/samples/image.h"

#include "format/error.h"
#include "format/limits.h"

namespace omf {
namespace {

/// EXIF's orientation, from 1 (upright) to 8.
uint32_t orientation_of(std::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t at, size_t bytes) {
    uint32_t value = 0;
    for (size_t byte = 0; byte < bytes && at + bytes <= tiff.size(); ++byte) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (tiff[0] == 'I' ? bytes - 1 - byte : byte)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t index = 0; index < number(directory, 2); ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 1;
}

Image upright(const Image& stored, uint32_t orientation) {
  const bool swapped = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image;
  image.allocate(swapped ? stored.height : stored.width, swapped ? stored.width : stored.height, stored.channels);
  uint8_t* out = image.pixels.data();
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      const int64_t col = swapped ? y : x;
      const int64_t row = swapped ? x : y;
      const int64_t pixel =
          (from_bottom ? stored.height - 1 - row : row) * stored.width + (from_right ? stored.width - 1 - col : col);
      out = std::copy_n(&stored.pixels[pixel * stored.channels], stored.channels, out);
    }
  }
  return image;
}

}  // namespace

void Image::allocate(int64_t new_width, int64_t new_height, int64_t new_channels) {
  require(new_width > 0 && new_height > 0 && new_width * new_height <= limits::kImagePixels, "a picture of ", new_width,
          " x ", new_height, " is empty or above the limit of ", limits::kImagePixels, " pixels");
  width = new_width;
  height = new_height;
  channels = new_channels;
  pixels.resize(width * height * channels);
}

Image decode_image(const Bytes& file) {
  const std::string_view content = file.view();
  if (content.starts_with("BM")) return decode_bmp(file);
  const bool is_png = content.starts_with("\x89PNG");
  require(!content.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer; fetch the picture with `git lfs pull`");
  require(is_png || content.starts_with("\xFF\xD8"), "not a JPEG, PNG or BMP picture; convert it or remove it");
  std::string exif;
  Image image = is_png ? decode_png(file, exif) : decode_jpeg(file, exif);
  const uint32_t orientation = orientation_of(exif);
  return orientation >= 2 && orientation <= 8 ? upright(image, orientation) : std::move(image);
}

}  // namespace omf
