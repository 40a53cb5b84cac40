#include "runtime-lite/preprocess.h"

#include <array>

#include "format/error.h"

#include "format/ports.h"
#include "runtime-lite/simd/routines.h"
#include "runtime-lite/strided.h"

namespace omf {
namespace {

struct Size {
  int64_t width, height;
};

Size input_size(const Preprocessing& steps, const TensorType& input) {
  const size_t rows = input.shape.size() - (steps.layout == Layout::kNchw ? 2 : 3);
  return {input.shape[rows + 1], input.shape[rows]};
}

/// Triangle filters for outputs [begin, end) of `outputs`. Shrinking widens them, so that every input pixel counts.
class Filters {
 public:
  Filters(int64_t inputs, int64_t outputs, int64_t begin, int64_t end) {
    const double step = static_cast<double>(inputs) / static_cast<double>(outputs);
    const double radius = std::max(step, 1.0);
    const int64_t most_taps = round_up(static_cast<int64_t>(2 * radius) + 2, simd::kFilterStep);
    weights_.resize((end - begin) * most_taps);
    for (int64_t output = begin; output < end; ++output) {
      const double centre = (static_cast<double>(output) + 0.5) * step;
      const auto edge = [&](double at) {
        return std::clamp<int64_t>(static_cast<int64_t>(std::floor(at + 0.5)), 0, inputs);
      };
      const auto weight = [&](int64_t at) {
        return std::max(0.0, 1 - std::fabs(static_cast<double>(at) + 0.5 - centre) / radius);
      };
      const int64_t first = edge(centre - radius);
      const int64_t last = edge(centre + radius);
      int32_t* weights = &weights_[(output - begin) * most_taps];
      list.push_back({first, last - first, weights});
      double total = 0;
      for (int64_t at = first; at < last; ++at) total += weight(at);
      for (int64_t at = first; at < last; ++at)
        *weights++ = static_cast<int32_t>(std::lround(weight(at) / total * (1 << simd::kFilterBits)));
    }
  }

  std::vector<simd::Filter> list;

 private:
  std::vector<int32_t> weights_;
};

/// Gives a picture's rows in colour or gray, in memory that has room for a vector to be read past their end.
class RowReader {
 public:
  RowReader(const ImageView& image, bool to_gray)
      : image_(image),
        colour_bytes_(image.is_yuv() ? 4 : image.pixel_bytes()),
        to_gray_(to_gray && colour_bytes_ > 1),
        stride_(round_up(4 * image.width + 2 * kSlackBytes, kAlignment)),
        lines_(3 * stride_) {}

  int64_t pixel_bytes() const { return to_gray_ ? 1 : colour_bytes_; }

  const uint8_t* read(int64_t y) {
    uint8_t* row = lines_.data();
    std::memcpy(row, image_.pixels + y * image_.row_bytes, image_.width * image_.pixel_bytes());
    if (image_.is_yuv()) {
      const int64_t pairs = ceil_div(image_.width, 2);
      std::memcpy(row + stride_, image_.chroma + y / 2 * image_.chroma_row_bytes, 2 * pairs);
      simd::preferred().yuv_to_rgbx(row, row + stride_, pairs, image_.format == PixelFormat::kNv21, image_.video_range,
                                    row + 2 * stride_);
      row += 2 * stride_;
    }
    const int red = image_.format == PixelFormat::kBgr ? 2 : 0;
    for (int64_t x = 0; to_gray_ && x < image_.width; ++x) {  // ITU-R 601 luma.
      const uint8_t* pixel = row + x * colour_bytes_;
      row[x] = (pixel[red] * 19595 + pixel[1] * 38470 + pixel[2 - red] * 7471 + 0x8000) >> 16;
    }
    return row;
  }

 private:
  const ImageView& image_;
  int64_t colour_bytes_;
  bool to_gray_;
  int64_t stride_;
  std::vector<uint8_t> lines_;
};

/// The picture at the input's size, with four bytes to a pixel. Like Pillow, it resizes across first.
std::vector<uint8_t> fit_image(const ImageView& image, const ImagePlacement& place, Size size,
                               const Preprocessing& steps) {
  const int64_t left = std::max<int64_t>(place.left, 0);
  const int64_t top = std::max<int64_t>(place.top, 0);
  const Filters cols(image.width, place.width, left - place.left, std::min(place.width, size.width - place.left));
  const Filters rows(image.height, place.height, top - place.top, std::min(place.height, size.height - place.top));
  const int64_t first_row = rows.list.front().first;
  const int64_t end_row = rows.list.back().first + rows.list.back().taps;
  const auto width = static_cast<int64_t>(cols.list.size());

  const simd::Routines& simd = simd::preferred();
  RowReader reader(image, steps.color == Color::kGray);
  std::vector<uint8_t> narrowed((end_row - first_row) * width * 4 + kSlackBytes);
  const auto narrowed_row = [&](int64_t y) { return &narrowed[(y - first_row) * width * 4]; };
  for (int64_t y = first_row; y < end_row; ++y)
    simd.filter_across(reader.read(y), reader.pixel_bytes(), cols.list.data(), width, narrowed_row(y));

  std::vector<uint8_t> canvas(size.width * size.height * 4, steps.pad_value);
  int64_t y = top;
  for (const simd::Filter& filter : rows.list)
    simd.filter_down(narrowed_row(filter.first), width * 4, filter, &canvas[(y++ * size.width + left) * 4]);
  return canvas;
}

}  // namespace

void check_image_input(const Preprocessing& steps, const TensorType& input) {
  const Shape& shape = input.shape;
  const bool channels_first = steps.layout == Layout::kNchw;
  if ((input.rank() != 3 && input.rank() != 4) || input.elements() == 0 ||
      shape[shape.size() - (channels_first ? 3 : 1)] != steps.channels()) {
    fail("the input ", to_string(input), " does not hold ", steps.channels(), "-channel ",
         channels_first ? "NCHW" : "NHWC", " images; check --color and --layout, or give .npy samples");
  }
  for (const std::vector<float>* values : {&steps.mean, &steps.deviation}) {
    require(values->size() == 1 || static_cast<int64_t>(values->size()) == steps.channels(),
            "--mean and --std need one value, or one for each of the ", steps.channels(), " channels");
  }
  const Size size = input_size(steps, input);
  require(steps.short_side == 0 || steps.short_side >= std::min(size.width, size.height), "a short side of ",
          steps.short_side, " is smaller than the input it is cropped to");
}

Lengths lengths_for_picture(const Preprocessing& steps, const Ranges& ranges, const TensorType& input, int64_t width,
                            int64_t height) {
  Lengths lengths = lowest_lengths(ranges);
  const TensorType smallest = input_type_at(ranges, 0, input, lengths);
  check_image_input(steps, smallest);
  const Size most = input_size(steps, input);
  const Size least = input_size(steps, smallest);
  const double to_width = static_cast<double>(most.width) / static_cast<double>(width);
  const double to_height = static_cast<double>(most.height) / static_cast<double>(height);
  double scale = std::min({1.0, to_width, to_height});
  if (least.width == most.width) scale = to_width;
  if (least.height == most.height) scale = to_height;

  const size_t rows = input.shape.size() - (steps.layout == Layout::kNchw ? 2 : 3);
  for (const Binding& axis : ranges.input_axes) {
    const std::optional<size_t> index = dimension_of(axis);
    if (axis.owner != 0 || !index || (axis.position != rows && axis.position != rows + 1)) continue;
    const Dimension& range = ranges.dimensions[*index];
    const double ideal = scale * static_cast<double>(axis.position == rows ? height : width);
    const double above_low = ideal - static_cast<double>(axis.formula.constant + range.low);
    const int64_t nearest = std::llround(above_low / static_cast<double>(range.step));
    lengths[*index] = range.low + range.step * std::clamp<int64_t>(nearest, 0, range.count() - 1);
  }
  return lengths;
}

ImagePlacement place_image(const Preprocessing& steps, const TensorType& input, int64_t width, int64_t height) {
  const Size size = input_size(steps, input);
  if (steps.fit == Fit::kStretch) return {0, 0, size.width, size.height};
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); };
  const double across = ratio(size.width, width);
  const double down = ratio(size.height, height);
  const double factor = steps.fit == Fit::kCenterCrop
                            ? std::max({across, down, ratio(steps.short_side, std::min(width, height))})
                            : std::min(across, down);
  const auto scaled = [&](int64_t length) {
    return std::max<int64_t>(1, std::llrint(static_cast<double>(length) * factor));
  };
  if (steps.fit == Fit::kLetterbox) return {0, 0, scaled(width), scaled(height)};
  return {(size.width - scaled(width)) / 2, (size.height - scaled(height)) / 2, scaled(width), scaled(height)};
}

ImagePlacement preprocess(const ImageView& image, const Preprocessing& steps, const TensorType& input, const Port& port,
                          uint8_t* out) {
  check_image_input(steps, input);
  const Size size = input_size(steps, input);
  const ImagePlacement place = place_image(steps, input, image.width, image.height);
  const std::vector<uint8_t> canvas = fit_image(image, place, size, steps);

  const int64_t channels = steps.channels();
  const int64_t pixels = size.width * size.height;
  const bool planar = steps.layout == Layout::kNchw;
  const bool gray = channels == 1 || image.format == PixelFormat::kGray;
  const bool swapped = (steps.color == Color::kBgr) != (image.format == PixelFormat::kBgr);
  for (int64_t c = 0; c < channels; ++c) {
    std::array<float, 256> values;
    for (size_t level = 0; level < values.size(); ++level) {
      values[level] =
          (static_cast<float>(level) - steps.mean[c % steps.mean.size()]) / steps.deviation[c % steps.deviation.size()];
    }
    with_element_size(size_of(input.dtype), [&](auto element) {
      std::array<decltype(element), 256> table;
      encode_for_port(values.data(), 256, port, input.dtype, reinterpret_cast<uint8_t*>(table.data()));
      const uint8_t* from = canvas.data() + (gray ? 0 : swapped ? 2 - c : c);
      auto* to = reinterpret_cast<decltype(element)*>(out) + (planar ? c * pixels : c);
      for (int64_t pixel = 0; pixel < pixels; ++pixel) to[planar ? pixel : pixel * channels] = table[from[4 * pixel]];
    });
  }
  // A model with a fixed batch gets the picture in every place of it.
  const int64_t bytes = pixels * channels * size_of(input.dtype);
  for (int64_t at = bytes; at < input.bytes(); at += bytes) std::memcpy(out + at, out, bytes);
  return place;
}

Tensor preprocess(const ImageView& image, const Preprocessing& steps, const TensorType& input) {
  return {input, Bytes::create(input.bytes(), [&](uint8_t* out) { preprocess(image, steps, input, {}, out); })};
}

}  // namespace omf
