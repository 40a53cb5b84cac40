#include <png.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "calibration/samples/image_formats.h"
#include "format/error.h"

namespace omf {
namespace {

/// libpng reports errors by longjmp, so everything with a destructor lives here, outside the frames that it skips.
class PngDecoder {
 public:
  explicit PngDecoder(const Bytes& file)
      : unread_(file.view()),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, escape, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void decode(StoredImage& stored, PixelMeaning meaning) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) == 0) {  // NOLINT(cert-err52-cpp)
      read_pixels(stored.image, meaning);
      has_pixels_ = true;
      png_read_end(png_, info_);
    }
    // Metadata may follow the pixels, but a picture is whole without it.
    require(has_pixels_, "the PNG is damaged: ", message_);
    read_metadata(stored);
  }

 private:
  /// A palette of grays is only a way to store them, whereas one of colours is a way to show class numbers.
  bool has_colour_palette() const {
    png_colorp palette = nullptr;
    int size = 0;
    png_get_PLTE(png_, info_, &palette, &size);
    return std::ranges::any_of(std::span(palette, size), [](const png_color& entry) {
      return entry.red != entry.green || entry.green != entry.blue;
    });
  }

  void read_pixels(Image& image, PixelMeaning meaning) {
    png_set_read_fn(png_, this, read);
    png_read_info(png_, info_);
    const int color_type = png_get_color_type(png_, info_);
    const bool holds_numbers =
        color_type == PNG_COLOR_TYPE_GRAY || (color_type == PNG_COLOR_TYPE_PALETTE && has_colour_palette());
    if (meaning == PixelMeaning::kClasses && holds_numbers) {
      png_set_packing(png_);
    } else {
      png_set_expand(png_);
    }
    png_set_strip_alpha(png_);
    png_set_swap(png_);  // PNG is big-endian.
    const int passes = png_set_interlace_handling(png_);
    const bool is_deep = png_get_bit_depth(png_, info_) == 16;
    png_read_update_info(png_, info_);
    image.allocate(png_get_image_width(png_, info_), png_get_image_height(png_, info_), png_get_channels(png_, info_));
    if (is_deep) image.deep_pixels.resize(image.pixels.size());
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.height; ++y) {
        const int64_t first = y * image.width * image.channels;
        png_read_row(png_, is_deep ? reinterpret_cast<png_bytep>(&image.deep_pixels[first]) : &image.pixels[first],
                     nullptr);
      }
    }
  }

  void read_metadata(StoredImage& stored) const {
    png_bytep block = nullptr;
    png_uint_32 size = 0;
    if (png_get_eXIf_1(png_, info_, &size, &block) != 0) stored.exif.assign(block, block + size);
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (const png_text& text : std::span(texts, count)) {
      if (std::string_view(text.key) == "XML:com.adobe.xmp") stored.xmp = text.text;
    }
  }

  [[noreturn]] static void escape(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep out, size_t size) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (size > unread.size()) png_error(png, "the file is cut short");
    std::memcpy(out, unread.data(), size);
    unread.remove_prefix(size);
  }

  std::string_view unread_;
  std::string message_;
  bool has_pixels_ = false;
  png_structp png_;
  png_infop info_;
};

}  // namespace

StoredImage decode_png(const Bytes& file, PixelMeaning meaning) {
  StoredImage stored;
  PngDecoder(file).decode(stored, meaning);
  return stored;
}

bool is_deep_png(const Bytes& file) {
  constexpr size_t kBitDepthOffset = 24;
  return file.size() > kBitDepthOffset && file.data()[kBitDepthOffset] == 16;
}

std::string encode_png(const Image& image) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.width;
  png.height = image.height;
  png.format = image.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, '\0');
  const bool written = png_image_write_to_memory(&png, file.data(), &size, 0, image.pixels.data(), 0, nullptr) != 0;
  require(written, "cannot make a PNG: ", png.message);
  file.resize(size);
  return file;
}

}  // namespace omf
