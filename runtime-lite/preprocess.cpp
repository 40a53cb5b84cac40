#include "runtime-lite/preprocess.h"

#include "format/error.h"
#include "runtime-lite/frames/preprocessor.h"

namespace omf {

ImageSize input_size(const Preprocessing& steps, const TensorType& input) {
  const size_t rows = input.shape.size() - (steps.layout == Layout::kNchw ? 2 : 3);
  return {input.shape[rows + 1], input.shape[rows]};
}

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
  const ImageSize size = input_size(steps, input);
  require(steps.short_side == 0 || steps.short_side >= std::min(size.width, size.height), "a short side of ",
          steps.short_side, " is smaller than the input it is cropped to");
}

Lengths lengths_for_picture(const Preprocessing& steps, const Ranges& ranges, const TensorType& input, int64_t width,
                            int64_t height) {
  Lengths lengths = lowest_lengths(ranges);
  const TensorType smallest = input_type_at(ranges, 0, input, lengths);
  check_image_input(steps, smallest);
  const ImageSize most = input_size(steps, input);
  const ImageSize least = input_size(steps, smallest);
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
  const ImageSize size = input_size(steps, input);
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

Tensor preprocess(const ImageView& image, const Preprocessing& steps, const TensorType& input) {
  FramePreprocessor preprocessor(steps, input, {});
  return {input, Bytes::create(input.bytes(), [&](uint8_t* out) { preprocessor.run(image, {}, input, out); })};
}

}  // namespace omf
