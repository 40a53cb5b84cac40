#include "runtime-lite/frames/preprocessor.h"

#include <array>

#include "format/ports.h"
#include "runtime-lite/strided.h"

namespace omf {
namespace {

constexpr int64_t kLevels = 256;

}  // namespace

FramePreprocessor::FramePreprocessor(Preprocessing steps, const TensorType& input, const Port& port)
    : steps_(std::move(steps)),
      element_bytes_(size_of(input.dtype)),
      tables_(steps_.channels() * kLevels * element_bytes_),
      reader_(steps_.color == Color::kGray) {
  check_image_input(steps_, input);
  for (int64_t c = 0; c < steps_.channels(); ++c) {
    const float mean = steps_.mean[c % steps_.mean.size()];
    const float deviation = steps_.deviation[c % steps_.deviation.size()];
    std::array<float, kLevels> values;
    for (size_t level = 0; level < values.size(); ++level)
      values[level] = (static_cast<float>(level) - mean) / deviation;
    encode_for_port(values.data(), kLevels, port, input.dtype, &tables_[c * kLevels * element_bytes_]);
  }
}

void FramePreprocessor::reserve(int64_t longest_side, const TensorType& input) {
  const ImageSize size = input_size(steps_, input);
  const int64_t longer = std::max(size.width, size.height);
  reader_.reserve(std::max(longest_side, Warper::kNeighbours * longer));
  resizer_.reserve(longest_side, size);
  warper_.reserve(longer);
  row_.reserve(4 * longer);
}

FramePreprocessor::CanvasOrder FramePreprocessor::order_of(const Orientation& orientation, ImageSize input) {
  const int64_t first =
      (orientation.flips_y ? (input.height - 1) * input.width : 0) + (orientation.flips_x ? input.width - 1 : 0);
  const int64_t along_x = orientation.flips_x ? -1 : 1;
  const int64_t along_y = orientation.flips_y ? -input.width : input.width;
  return orientation.swaps_axes ? CanvasOrder{first, along_y, along_x} : CanvasOrder{first, along_x, along_y};
}

ImagePlacement FramePreprocessor::run(const ImageView& image, const PictureFraming& framing, const TensorType& input,
                                      uint8_t* out) {
  const ImageSize size = input_size(steps_, input);
  const ImageSize upright = framing.orientation.turned({image.width, image.height});
  ImagePlacement place{0, 0, size.width, size.height};
  // For resizing, the canvas lies as the sensor does, so that the frame is read row by row and only writes are turned.
  const Orientation of_canvas = framing.warp ? Orientation() : framing.orientation;
  const ImageSize canvas = of_canvas.turned(size);
  AffineMap to_sensor;
  if (framing.warp) {
    to_sensor = framing.orientation.to_sensor(upright).after(*framing.warp);
  } else {
    const ImageRect part = framing.part_of({image.width, image.height});
    place = place_image(steps_, input, part.width, part.height);
    resizer_.start(of_canvas.to_sensor(part, upright), of_canvas.to_sensor(place, size), canvas);
  }

  const CanvasOrder order = order_of(of_canvas, size);
  for (int64_t y = 0; y < canvas.height; ++y) {
    row_.assign(4 * canvas.width, steps_.pad_value);
    if (framing.warp) {
      warper_.draw_row(image, reader_, to_sensor, y, canvas.width, row_.data());
    } else {
      resizer_.draw_row(image, reader_, y, row_.data());
    }
    write_row(image.format, order.first + y * order.step_down, order.step_across, size, out);
  }

  // A model with a fixed batch gets the picture in every place of it.
  const int64_t bytes = size.width * size.height * steps_.channels() * element_bytes_;
  for (int64_t at = bytes; at < input.bytes(); at += bytes) std::memcpy(out + at, out, bytes);
  return place;
}

void FramePreprocessor::write_row(PixelFormat format, int64_t first_pixel, int64_t step, ImageSize input,
                                  uint8_t* out) const {
  const int64_t channels = steps_.channels();
  const bool planar = steps_.layout == Layout::kNchw;
  const int64_t channel_stride = planar ? input.width * input.height : 1;
  const int64_t pixel_stride = planar ? 1 : channels;
  const bool gray = channels == 1 || format == PixelFormat::kGray;
  const bool swapped = (steps_.color == Color::kBgr) != (format == PixelFormat::kBgr);
  const auto count = static_cast<int64_t>(row_.size() / 4);
  with_element_size(element_bytes_, [&](auto element) {
    using Element = decltype(element);
    for (int64_t c = 0; c < channels; ++c) {
      const Element* table = reinterpret_cast<const Element*>(tables_.data()) + c * kLevels;
      const uint8_t* from = row_.data() + (gray ? 0 : swapped ? 2 - c : c);
      Element* to = reinterpret_cast<Element*>(out) + c * channel_stride + first_pixel * pixel_stride;
      for (int64_t x = 0; x < count; ++x) to[x * step * pixel_stride] = table[from[4 * x]];
    }
  });
}

AffineMap input_to_frame(const Preprocessing& steps, const TensorType& input, ImageSize frame,
                         const PictureFraming& framing) {
  if (framing.warp) return *framing.warp;
  const ImageRect part = framing.part_of(frame);
  return AffineMap::between(place_image(steps, input, part.width, part.height), part);
}

}  // namespace omf
