#include <png.h>

#include "calibration/samples/image.h"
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

  void decode(Image& image, std::string& exif) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the PNG is damaged: ", message_);  // NOLINT(cert-err52-cpp)
    png_set_read_fn(png_, this, read);
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_strip_alpha(png_);
    const int passes = png_set_interlace_handling(png_);
    const bool colored = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0;
    image.allocate(png_get_image_width(png_, info_), png_get_image_height(png_, info_), colored ? 3 : 1);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.height; ++y)
        png_read_row(png_, &image.pixels[y * image.width * image.channels], nullptr);
    }
    png_bytep block = nullptr;
    png_uint_32 size = 0;
    if (png_get_eXIf_1(png_, info_, &size, &block) != 0) exif.assign(block, block + size);
  }

 private:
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
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image decode_png(const Bytes& file, std::string& exif) {
  Image image;
  PngDecoder(file).decode(image, exif);
  return image;
}

}  // namespace omf
