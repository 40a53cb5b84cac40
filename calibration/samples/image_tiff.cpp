#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>

#include "calibration/samples/image_formats.h"
#include "format/error.h"
#include "format/limits.h"

namespace omf {
namespace {

/// The first page of a TIFF in memory.
class TiffReader {
 public:
  explicit TiffReader(const Bytes& file) : file_(file.view()) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    if (options == nullptr) throw std::bad_alloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kLargestBlockBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_message, nullptr);
    const auto refuse_write = [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; };
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t self) { return toff_t{static_cast<TiffReader*>(self)->file_.size()}; };
    tiff_.reset(
        TIFFClientOpenExt("", "rm", this, read, refuse_write, seek, close, size, nullptr, nullptr, options.get()));
    check(tiff_ != nullptr);
  }
  TiffReader(const TiffReader&) = delete;
  TiffReader& operator=(const TiffReader&) = delete;

  bool is_deep() const { return field<uint16_t>(TIFFTAG_BITSPERSAMPLE) == 16; }

  Image read_image() {
    const auto bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    require(field<uint16_t>(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_UINT && bits <= 16,
            "the TIFF holds floats, signed or 32-bit numbers; save them as .npy");
    const auto photometric = field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    const bool is_gray = photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_MINISWHITE;
    Image image;
    image.allocate(field<uint32_t>(TIFFTAG_IMAGEWIDTH), field<uint32_t>(TIFFTAG_IMAGELENGTH), is_gray ? 1 : 3);
    // libtiff's conversion drops the low byte and multiplies by alpha, so it is left the rarer kinds.
    const bool is_plain = is_gray || photometric == PHOTOMETRIC_RGB;
    if (is_plain && bits == 16) {
      image.deep_pixels.resize(image.pixels.size());
      read_values(image, image.deep_pixels);
    } else if (is_plain && bits == 8) {
      read_values(image, image.pixels);
    } else {
      read_converted(image);
    }
    return image;
  }

 private:
  static constexpr tmsize_t kLargestBlockBytes = 8 * limits::kImagePixels;

  template <class Number>
  Number field(uint32_t tag) const {
    Number number = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &number);
    return number;
  }

  void check(bool succeeded) const { require(succeeded, "the TIFF is damaged or of a rare kind: ", message_.data()); }

  /// A TIFF is stored in blocks: strips of rows, or tiles. Each holds all channels, or only one.
  template <class Value>
  void read_values(const Image& image, std::vector<Value>& values) {
    TIFF* tiff = tiff_.get();
    const bool is_tiled = TIFFIsTiled(tiff) != 0;
    const int64_t block_width = is_tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH) : image.width;
    const int64_t block_height = field<uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    const int64_t stored_channels = field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    const bool is_planar = field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int64_t pixel_stride = is_planar ? 1 : stored_channels;
    const int64_t channels_in_block = is_planar ? 1 : image.channels;
    const tmsize_t block_bytes = is_tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
    check(block_width > 0 && block_height > 0 && stored_channels >= image.channels && block_bytes > 0 &&
          block_bytes <= kLargestBlockBytes);

    std::vector<Value> block(block_bytes / sizeof(Value));
    const auto copy_block = [&](int64_t left, int64_t top, int64_t plane) {
      const tmsize_t bytes =
          is_tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), block.data(), block_bytes)
                   : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data(), block_bytes);
      const int64_t rows = std::min(block_height, image.height - top);
      check(bytes >= rows * block_width * pixel_stride * static_cast<int64_t>(sizeof(Value)));
      for (int64_t y = 0; y < rows; ++y) {
        for (int64_t x = 0; x < std::min(block_width, image.width - left); ++x) {
          std::copy_n(&block[(y * block_width + x) * pixel_stride], channels_in_block,
                      &values[((top + y) * image.width + left + x) * image.channels + plane]);
        }
      }
    };
    for (int64_t plane = 0; plane < image.channels; plane += channels_in_block) {
      for (int64_t top = 0; top < image.height; top += block_height) {
        for (int64_t left = 0; left < image.width; left += block_width) copy_block(left, top, plane);
      }
    }
    if (field<uint16_t>(TIFFTAG_PHOTOMETRIC) != PHOTOMETRIC_MINISWHITE) return;
    for (Value& value : values) value = static_cast<Value>(~value);
  }

  /// Palettes, inks, YCbCr and fewer than 8 bits.
  void read_converted(Image& image) {
    std::vector<uint32_t> colours(image.width * image.height);
    // Asking for the stored orientation leaves the turning to decode_image().
    check(TIFFReadRGBAImageOriented(tiff_.get(), image.width, image.height, colours.data(),
                                    field<uint16_t>(TIFFTAG_ORIENTATION), 1) != 0);
    auto out = image.pixels.begin();
    for (const uint32_t colour : colours) {
      for (int64_t channel = 0; channel < image.channels; ++channel)
        *out++ = static_cast<uint8_t>(colour >> (8 * channel));
    }
  }

  static int keep_message(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format, va_list arguments) {
    if (self == nullptr) return 1;
    auto& message = static_cast<TiffReader*>(self)->message_;
    std::vsnprintf(message.data(), message.size(), format, arguments);
    return 1;
  }

  static tmsize_t read(thandle_t handle, void* out, tmsize_t size) {
    auto& self = *static_cast<TiffReader*>(handle);
    if (self.position_ >= self.file_.size()) return 0;
    const size_t copied = self.file_.copy(static_cast<char*>(out), size, self.position_);
    self.position_ += copied;
    return static_cast<tmsize_t>(copied);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    auto& self = *static_cast<TiffReader*>(handle);
    if (origin == SEEK_SET) self.position_ = 0;
    if (origin == SEEK_END) self.position_ = self.file_.size();
    return self.position_ += offset;
  }

  std::string_view file_;
  toff_t position_ = 0;
  std::array<char, 256> message_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace

Image decode_tiff(const Bytes& file) { return TiffReader(file).read_image(); }

bool is_deep_tiff(const Bytes& file) { return TiffReader(file).is_deep(); }

}  // namespace omf
