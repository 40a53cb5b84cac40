// Netpbm's gray and colour pictures: P2 and P3 hold decimal numbers, P5 and P6 bytes.

#include <algorithm>
#include <charconv>

#include "calibration/samples/image_formats.h"
#include "format/error.h"

namespace omf {
namespace {

class PnmReader {
 public:
  explicit PnmReader(const Bytes& file) : kind_(file.view()[1]), rest_(file.view().substr(2)) {
    width_ = read_number();
    height_ = read_number();
    top_ = read_number();
    require(top_ >= 1 && top_ <= UINT16_MAX && !rest_.empty(), "the PPM has no valid header");
    rest_.remove_prefix(1);
  }

  bool is_deep() const { return top_ > UINT8_MAX; }

  Image read_image() {
    // Every value takes a byte at least, so a header cannot claim much more memory than the file has.
    require(uint64_t{width_} * height_ <= rest_.size(), "the PPM is cut short");
    Image image;
    image.allocate(width_, height_, kind_ == '3' || kind_ == '6' ? 3 : 1);
    if (is_deep()) {
      image.deep_pixels.resize(image.pixels.size());
      for (uint16_t& value : image.deep_pixels) value = read_scaled(UINT16_MAX);
    } else {
      for (uint8_t& value : image.pixels) value = read_scaled(UINT8_MAX);
    }
    return image;
  }

 private:
  /// Skips white space and comments.
  uint32_t read_number() {
    const auto skip_to = [&](size_t position) { rest_.remove_prefix(std::min(position, rest_.size())); };
    skip_to(rest_.find_first_not_of(" \t\r\n"));
    while (rest_.starts_with('#')) {
      skip_to(rest_.find_first_of("\r\n"));
      skip_to(rest_.find_first_not_of(" \t\r\n"));
    }
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    require(error == std::errc() && number <= INT32_MAX, "the PPM is damaged or cut short");
    skip_to(end - rest_.data());
    return number;
  }

  uint32_t read_bytes() {
    const size_t count = is_deep() ? 2 : 1;
    require(rest_.size() >= count, "the PPM is cut short");
    uint32_t value = 0;
    for (const char byte : rest_.substr(0, count)) value = value << 8 | static_cast<uint8_t>(byte);
    rest_.remove_prefix(count);
    return value;
  }

  /// The next value, on a scale from 0 to `full`.
  uint32_t read_scaled(uint32_t full) {
    const uint32_t value = kind_ == '2' || kind_ == '3' ? read_number() : read_bytes();
    require(value <= top_, "the PPM holds a value above its own maximum");
    return (value * full + top_ / 2) / top_;
  }

  char kind_;
  std::string_view rest_;
  uint32_t width_ = 0, height_ = 0, top_ = 0;
};

}  // namespace

Image decode_pnm(const Bytes& file) { return PnmReader(file).read_image(); }

bool is_deep_pnm(const Bytes& file) { return PnmReader(file).is_deep(); }

}  // namespace omf
