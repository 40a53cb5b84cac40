#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include <stb_image.h>

#include "calibration/image.h"
#include "format/error.h"

namespace omf {

Image decode_bmp(const Bytes& file) {
  constexpr size_t kPixelOffsetField = 10;
  constexpr size_t kSmallestFile = 30;
  const auto size = static_cast<int>(std::min<size_t>(file.size(), INT32_MAX));
  int width = 0;
  int height = 0;
  require(file.size() >= kSmallestFile && stbi_info_from_memory(file.data(), size, &width, &height, nullptr) != 0,
          "the BMP is damaged or compressed; save it as PNG");
  Image image;
  image.allocate(width, std::abs(int64_t{height}), 3);

  // stb_image would read the missing part of a short file as black.
  uint32_t first_pixel = 0;
  std::memcpy(&first_pixel, file.data() + kPixelOffsetField, sizeof(first_pixel));
  const bool oldest_header = file.data()[14] == 12;
  const int64_t bits_per_pixel = file.data()[oldest_header ? 24 : 28];
  require(first_pixel + ceil_div(image.width * bits_per_pixel, 8) * image.height <= size, "the BMP is cut short");

  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
      stbi_load_from_memory(file.data(), size, &width, &height, nullptr, 3), stbi_image_free);
  require(pixels != nullptr, "the BMP is damaged or compressed; save it as PNG");
  std::copy_n(pixels.get(), image.pixels.size(), image.pixels.begin());
  return image;
}

}  // namespace omf
