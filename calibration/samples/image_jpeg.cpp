#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>

#include "calibration/samples/image_formats.h"
#include "format/error.h"

// This needs <cstdio> first.
#include <jpeglib.h>
// And this numbers its messages by the version that jpeglib.h defines.
#include <jerror.h>

namespace omf {
namespace {

/// libjpeg reports errors by longjmp, so everything with a destructor lives in the coders below, outside the frames
/// that it skips.
struct JpegErrors : jpeg_error_mgr {
  JpegErrors() : jpeg_error_mgr() {
    jpeg_std_error(this);
    error_exit = escape;
    emit_message = on_message;
  }

  static JpegErrors& of(j_common_ptr info) { return *static_cast<JpegErrors*>(info->err); }

  [[noreturn]] static void escape(j_common_ptr info) {
    info->err->format_message(info, of(info).message.data());
    std::longjmp(of(info).landing, 1);  // NOLINT(cert-err52-cpp)
  }

  /// Where pixels are missing, libjpeg would only warn, and fill them with gray.
  static void on_message(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    if (code == JWRN_HIT_MARKER || (code == JWRN_JPEG_EOF && !of(info).may_lack_end_marker)) escape(info);
  }

  std::jmp_buf landing{};
  std::array<char, JMSG_LENGTH_MAX> message{};
  bool may_lack_end_marker = false;
};

class JpegDecoder {
 public:
  JpegDecoder() { info_.err = &errors_; }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  void decode(const Bytes& file, StoredImage& stored) {
    if (setjmp(errors_.landing) != 0) fail("the JPEG is damaged: ", errors_.message.data());  // NOLINT(cert-err52-cpp)
    jpeg_create_decompress(&info_);
    jpeg_mem_src(&info_, file.data(), file.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info_, TRUE);
    read_metadata(stored);
    // In a single scan, any missing pixel gives a warning of its own. Of several scans, whole ones could be lost.
    errors_.may_lack_end_marker = jpeg_has_multiple_scans(&info_) == 0 && info_.arith_code == 0;

    Image& image = stored.image;
    const bool inks = info_.num_components == 4;
    image.allocate(info_.image_width, info_.image_height, info_.num_components == 1 ? 1 : 3);
    info_.out_color_space = image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    if (inks) info_.out_color_space = JCS_CMYK;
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
  void read_metadata(StoredImage& stored) const {
    for (auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (block.starts_with("Exif") && stored.exif.empty()) stored.exif = block;
      if (block.starts_with("http://ns.adobe.com/xap/1.0/")) stored.xmp = block;
    }
  }

  /// CMYK JPEGs store their inks inverted, as Photoshop does.
  void inks_to_rgb(uint8_t* rgb) const {
    for (size_t pixel = 0; pixel < ink_row_.size(); pixel += 4) {
      for (size_t ink = 0; ink < 3; ++ink) *rgb++ = (ink_row_[pixel + ink] * ink_row_[pixel + 3] + 127) / 255;
    }
  }

  jpeg_decompress_struct info_{};
  JpegErrors errors_;
  std::vector<uint8_t> ink_row_;
};

class JpegEncoder {
 public:
  JpegEncoder() { info_.err = &errors_; }
  JpegEncoder(const JpegEncoder&) = delete;
  JpegEncoder& operator=(const JpegEncoder&) = delete;
  ~JpegEncoder() {
    // While libjpeg is at work it moves the buffer without telling, and this makes it tell.
    if (info_.dest != nullptr) info_.dest->term_destination(&info_);
    jpeg_destroy_compress(&info_);
    std::free(buffer_);
  }

  std::string encode(const Image& image) {
    constexpr int kQuality = 90;  // Thin lines that are drawn on a picture stay sharp.
    if (setjmp(errors_.landing) != 0) fail("cannot make a JPEG: ", errors_.message.data());  // NOLINT(cert-err52-cpp)
    jpeg_create_compress(&info_);
    jpeg_mem_dest(&info_, &buffer_, &size_);
    info_.image_width = image.width;
    info_.image_height = image.height;
    info_.input_components = static_cast<int>(image.channels);
    info_.in_color_space = image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, kQuality, TRUE);
    jpeg_start_compress(&info_, TRUE);
    for (int64_t y = 0; y < image.height; ++y) {
      auto* row = const_cast<uint8_t*>(&image.pixels[y * image.width * image.channels]);
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
    return {buffer_, buffer_ + size_};
  }

 private:
  jpeg_compress_struct info_{};
  JpegErrors errors_;
  unsigned char* buffer_ = nullptr;
  unsigned long size_ = 0;
};

}  // namespace

StoredImage decode_jpeg(const Bytes& file) {
  StoredImage stored;
  JpegDecoder().decode(file, stored);
  return stored;
}

std::string encode_jpeg(const Image& image) { return JpegEncoder().encode(image); }

}  // namespace omf
