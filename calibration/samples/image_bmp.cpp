#include <array>
#include <bit>
#include <cstring>

#include "calibration/samples/image_formats.h"
#include "format/error.h"

namespace omf {
namespace {

constexpr int64_t kFileHeaderBytes = 14;

template <class Number>
Number bmp_field(const Bytes& file, int64_t offset) {
  require(offset + sizeof(Number) <= file.size(), "the BMP is cut short");
  Number number{};
  std::memcpy(&number, file.data() + offset, sizeof(number));
  return number;
}

struct BmpHeader {
  explicit BmpHeader(const Bytes& file) {
    constexpr uint32_t kOldestHeaderBytes = 12;
    constexpr uint32_t kWithMasks = 3;
    const auto header_bytes = bmp_field<uint32_t>(file, kFileHeaderBytes);
    const bool oldest = header_bytes == kOldestHeaderBytes;
    first_pixel = bmp_field<uint32_t>(file, 10);
    palette = kFileHeaderBytes + header_bytes;
    palette_entry_bytes = oldest ? 3 : 4;
    width = oldest ? bmp_field<uint16_t>(file, 18) : bmp_field<int32_t>(file, 18);
    height = oldest ? bmp_field<uint16_t>(file, 20) : bmp_field<int32_t>(file, 22);
    bits = bmp_field<uint16_t>(file, oldest ? 24 : 28);
    const uint32_t compression = oldest ? 0 : bmp_field<uint32_t>(file, 30);
    const bool known = bits == 24 || (std::has_single_bit(bits) && bits <= 32);
    require(known && (compression == 0 || (compression == kWithMasks && bits >= 16)),
            "the BMP is damaged or compressed; save it as PNG");
    if (bits == 16) masks = {0x7C00, 0x03E0, 0x001F};
    if (compression == kWithMasks) masks = bmp_field<std::array<uint32_t, 3>>(file, 54);
  }

  int64_t first_pixel, palette, palette_entry_bytes;
  int64_t width, height;  ///< A negative height means that the top row comes first.
  uint16_t bits;
  std::array<uint32_t, 3> masks{0xFF0000, 0x00FF00, 0x0000FF};  ///< Of red, green and blue.
};

uint32_t bmp_color(const Bytes& file, const BmpHeader& header, const uint8_t* row, int64_t x) {
  const int64_t bit = x * header.bits;
  uint32_t color = 0;
  if (header.bits > 8) {
    std::memcpy(&color, row + bit / 8, header.bits / 8);
    return color;
  }
  const int index = (row[bit / 8] >> (8 - header.bits - bit % 8)) & ((1 << header.bits) - 1);
  const int64_t entry = header.palette + index * header.palette_entry_bytes;
  require(entry + 3 <= header.first_pixel, "the BMP uses a colour that its palette lacks");
  std::memcpy(&color, file.data() + entry, 3);
  return color;
}

}  // namespace

Image decode_bmp(const Bytes& file) {
  const BmpHeader header(file);
  Image image;
  image.allocate(header.width, std::abs(header.height), 3);
  const int64_t row_bytes = ceil_div(image.width * header.bits, 8);
  const int64_t stride = round_up(row_bytes, 4);
  require(header.first_pixel + stride * (image.height - 1) + row_bytes <= std::ssize(file), "the BMP is cut short");
  uint8_t* out = image.pixels.data();
  for (int64_t y = 0; y < image.height; ++y) {
    const uint8_t* row = file.data() + header.first_pixel + stride * (header.height < 0 ? y : image.height - 1 - y);
    for (int64_t x = 0; x < image.width; ++x) {
      const uint64_t color = bmp_color(file, header, row, x);
      for (const uint32_t mask : header.masks) *out++ = mask == 0 ? 0 : (color & mask) * 255 / mask;
    }
  }
  return image;
}

}  // namespace omf
