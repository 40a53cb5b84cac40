#include <array>
#include <csetjmp>
#include <cstdio>

#include "calibration/samples/image.h"
#include "format/error.h"

// This needs <cstdio> first.
#include <jpeglib.h>
// And this numbers its messages by the version that jpeglib.h defines.
#include <jerror.h>

namespace omf {
namespace {

/// libjpeg reports errors by longjmp, so everything with a destructor lives here, outside the frames that it skips.
class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = escape;
    errors_.emit_message = [](j_common_ptr info, int /*level*/) {
      // libjpeg would fill the missing part with gray.
      if (info->err->msg_code == JWRN_JPEG_EOF || info->err->msg_code == JWRN_HIT_MARKER) escape(info);
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  void decode(const Bytes& file, Image& image, std::string& exif) {
    if (setjmp(escape_) != 0) fail("the JPEG is damaged: ", message_.data());  // NOLINT(cert-err52-cpp)
    jpeg_create_decompress(&info_);
    jpeg_mem_src(&info_, file.data(), file.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info_, TRUE);
    for (auto* marker = info_.marker_list; marker != nullptr && exif.empty(); marker = marker->next) {
      const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (block.starts_with("Exif") && block.size() > 6) exif = block.substr(6);
    }
    const bool inks = info_.num_components == 4;
    image.allocate(info_.image_width, info_.image_height, info_.num_components == 1 ? 1 : 3);
    info_.out_color_space = inks ? JCS_CMYK : image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    ink_row_.resize(inks ? 4 * image.width : 0);
    jpeg_start_decompress(&info_);
    for (int64_t y = 0; y < image.height; ++y) {
      uint8_t* row = &image.pixels[y * image.width * image.channels];
      uint8_t* target = inks ? ink_row_.data() : row;
      jpeg_read_scanlines(&info_, &target, 1);
      if (inks) inks_to_rgb(row);
    }
  }

 private:
  [[noreturn]] static void escape(j_common_ptr info) {
    auto* self = static_cast<JpegDecoder*>(info->client_data);
    info->err->format_message(info, self->message_.data());
    std::longjmp(self->escape_, 1);  // NOLINT(cert-err52-cpp)
  }

  /// CMYK JPEGs store their inks inverted, as Photoshop does.
  void inks_to_rgb(uint8_t* rgb) const {
    for (size_t pixel = 0; pixel < ink_row_.size(); pixel += 4) {
      for (size_t ink = 0; ink < 3; ++ink) *rgb++ = (ink_row_[pixel + ink] * ink_row_[pixel + 3] + 127) / 255;
    }
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  std::vector<uint8_t> ink_row_;
};

}  // namespace

Image decode_jpeg(const Bytes& file, std::string& exif) {
  Image image;
  JpegDecoder().decode(file, image, exif);
  return image;
}

}  // namespace omf
