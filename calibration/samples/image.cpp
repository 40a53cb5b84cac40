#include "calibration/samples/image.h"

#include <algorithm>
#include <optional>

#include "calibration/samples/image_formats.h"
#include "format/error.h"
#include "format/limits.h"

namespace omf {
namespace {

using namespace std::string_view_literals;

enum class ImageFormat : uint8_t { kBmp, kJpeg, kPng, kPnm, kTiff, kWebp };

ImageFormat format_of(std::string_view content) {
  const auto starts_with_any = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return content.starts_with(start); });
  };
  if (content.starts_with("BM")) return ImageFormat::kBmp;
  if (content.starts_with("\xFF\xD8")) return ImageFormat::kJpeg;
  if (content.starts_with("\x89PNG")) return ImageFormat::kPng;
  if (starts_with_any({"P2", "P3", "P5", "P6"})) return ImageFormat::kPnm;
  if (starts_with_any({"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv})) return ImageFormat::kTiff;
  if (content.starts_with("RIFF") && content.size() >= 12 && content.substr(8, 4) == "WEBP") return ImageFormat::kWebp;
  require(!content.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer; fetch the picture with `git lfs pull`");
  fail("not a JPEG, PNG, BMP, WebP, TIFF or PPM picture; convert it or remove it");
}

/// An orientation runs from 1 (upright) to 8. EXIF data is laid out as a TIFF file is, so this reads both.
std::optional<uint32_t> exif_orientation(std::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr size_t kEntryBytes = 12;
  constexpr std::string_view kExifMark = "Exif\0\0"sv;
  if (tiff.starts_with("Exif") && tiff.size() >= kExifMark.size()) tiff.remove_prefix(kExifMark.size());
  const auto number = [&](size_t at, size_t bytes) {
    uint32_t value = 0;
    if (at + bytes > tiff.size()) return value;
    const bool is_little_endian = tiff[0] == 'I';
    for (size_t byte = 0; byte < bytes; ++byte)
      value = value << 8 | static_cast<uint8_t>(tiff[at + (is_little_endian ? bytes - 1 - byte : byte)]);
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t index = 0; index < number(directory, 2); ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return std::nullopt;
}

/// XMP has it as an attribute, tiff:Orientation="6", or as an element, <tiff:Orientation>6</tiff:Orientation>.
std::optional<uint32_t> xmp_orientation(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  const size_t name = xmp.find(kName);
  if (name == std::string_view::npos) return std::nullopt;
  const size_t digit = xmp.find_first_not_of("=\"'>", name + kName.size());
  return digit == std::string_view::npos ? std::nullopt : std::optional<uint32_t>(xmp[digit] - '0');
}

template <class Value>
std::vector<Value> turned_values(const Image& stored, const std::vector<Value>& values, uint32_t orientation) {
  const bool swapped = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  std::vector<Value> turned(values.size());
  if (values.empty()) return turned;
  auto out = turned.begin();
  for (int64_t y = 0; y < (swapped ? stored.width : stored.height); ++y) {
    for (int64_t x = 0; x < (swapped ? stored.height : stored.width); ++x) {
      int64_t col = swapped ? y : x;
      int64_t row = swapped ? x : y;
      if (from_right) col = stored.width - 1 - col;
      if (from_bottom) row = stored.height - 1 - row;
      out = std::copy_n(&values[(row * stored.width + col) * stored.channels], stored.channels, out);
    }
  }
  return turned;
}

void turn_upright(Image& image, uint32_t orientation) {
  if (orientation < 2 || orientation > 8) return;
  image.pixels = turned_values(image, image.pixels, orientation);
  image.deep_pixels = turned_values(image, image.deep_pixels, orientation);
  if (orientation >= 5) std::swap(image.width, image.height);
}

StoredImage decode_as(ImageFormat format, const Bytes& file, PixelMeaning meaning) {
  switch (format) {
    case ImageFormat::kBmp:
      return {.image = decode_bmp(file)};
    case ImageFormat::kJpeg:
      return decode_jpeg(file);
    case ImageFormat::kPng:
      return decode_png(file, meaning);
    case ImageFormat::kPnm:
      return {.image = decode_pnm(file)};
    case ImageFormat::kTiff:
      return {.image = decode_tiff(file)};
    case ImageFormat::kWebp:
      return decode_webp(file);
  }
  internal_error("unknown picture format");
}

Image decode_upright(const Bytes& file, PixelMeaning meaning) {
  const ImageFormat format = format_of(file.view());
  StoredImage stored = decode_as(format, file, meaning);
  Image& image = stored.image;
  std::ranges::transform(image.deep_pixels, image.pixels.begin(), [](uint16_t value) {
    return static_cast<uint8_t>((value + Image::kDeepStep / 2) / Image::kDeepStep);
  });
  const auto orientation = exif_orientation(format == ImageFormat::kTiff ? file.view() : std::string_view(stored.exif));
  turn_upright(image, orientation.value_or(xmp_orientation(stored.xmp).value_or(1)));
  return std::move(image);
}

}  // namespace

void Image::allocate(int64_t new_width, int64_t new_height, int64_t new_channels) {
  require(new_width > 0 && new_height > 0 && new_width <= limits::kImagePixels / new_height, "a picture of ", new_width,
          " x ", new_height, " is empty or above the limit of ", limits::kImagePixels, " pixels");
  width = new_width;
  height = new_height;
  channels = new_channels;
  pixels.resize(width * height * channels);
}

Image decode_image(const Bytes& file) { return decode_upright(file, PixelMeaning::kColours); }

Image decode_mask_image(const Bytes& file) { return decode_upright(file, PixelMeaning::kClasses); }

bool has_deep_pixels(const Bytes& file) {
  const ImageFormat format = format_of(file.view());
  if (format == ImageFormat::kPng) return is_deep_png(file);
  if (format == ImageFormat::kPnm) return is_deep_pnm(file);
  return format == ImageFormat::kTiff && is_deep_tiff(file);
}

}  // namespace omf
