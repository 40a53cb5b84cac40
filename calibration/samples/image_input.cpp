// Pictures to model inputs and back. The runtime prepares 8-bit pictures; deep ones take the same steps here, in
// floats.

#include <algorithm>
#include <cmath>

#include "calibration/samples/image.h"
#include "calibration/samples/input_grid.h"
#include "format/ports.h"

namespace omf {
namespace {

/// One channel of a picture, on the 0 to 255 scale.
struct Plane {
  int64_t width = 0, height = 0;
  std::vector<float> levels;
};

Plane deep_plane(const Image& image, Color color, int64_t rgb_position) {
  Plane plane{.width = image.width, .height = image.height, .levels = std::vector<float>(image.width * image.height)};
  const bool needs_luma = color == Color::kGray && image.channels == 3;
  for (size_t index = 0; index < plane.levels.size(); ++index) {
    const uint16_t* pixel = &image.deep_pixels[index * image.channels];
    double value = pixel[image.channels == 1 ? 0 : rgb_position];
    if (needs_luma) value = 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];  // ITU-R 601.
    plane.levels[index] = static_cast<float>(value / Image::kDeepStep);
  }
  return plane;
}

/// Resizes the rows to `length` with Pillow's antialiased bilinear filter, and puts them at `offset` in rows of
/// `canvas_length`. The result is transposed, so that a second call does the columns.
Plane fit_rows(const Plane& plane, int64_t length, int64_t offset, int64_t canvas_length, float padding) {
  Plane fitted{.width = plane.height,
               .height = canvas_length,
               .levels = std::vector<float>(plane.height * canvas_length, padding)};
  const double step = static_cast<double>(plane.width) / static_cast<double>(length);
  const double radius = std::max(step, 1.0);
  for (int64_t x = std::max<int64_t>(offset, 0); x < std::min(canvas_length, offset + length); ++x) {
    const double centre = (static_cast<double>(x - offset) + 0.5) * step;
    const int64_t first = std::max<int64_t>(std::llround(centre - radius), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + radius), plane.width);
    for (int64_t y = 0; y < plane.height; ++y) {
      double sum = 0;
      double total_weight = 0;
      for (int64_t tap = first; tap < end; ++tap) {
        const double weight = std::max(0.0, 1 - std::fabs(static_cast<double>(tap) + 0.5 - centre) / radius);
        sum += weight * plane.levels[y * plane.width + tap];
        total_weight += weight;
      }
      fitted.levels[x * fitted.width + y] = static_cast<float>(sum / total_weight);
    }
  }
  return fitted;
}

}  // namespace

Tensor to_model_input(const Image& image, const Preprocessing& steps, const TensorType& input) {
  const bool takes_floats = input.is_real() || input.dtype == DType::kFloat16;
  if (image.deep_pixels.empty() || !takes_floats) return preprocess(image.view(), steps, input);

  check_image_input(steps, input);
  const InputGrid grid(steps, input);
  const ImagePlacement place = place_image(steps, input, image.width, image.height);
  std::vector<Plane> planes(steps.channels());
  for (int64_t channel = 0; channel < steps.channels(); ++channel) {
    const Plane whole = deep_plane(image, steps.color, grid.rgb_position(channel));
    const Plane across = fit_rows(whole, place.width, place.left, grid.width(), steps.pad_value);
    planes[channel] = fit_rows(across, place.height, place.top, grid.height(), steps.pad_value);
  }
  std::vector<float> values(input.elements());
  for (int64_t index = 0; index < input.elements(); ++index) {
    const int64_t channel = grid.channel_at(index);
    values[index] = grid.normalize(planes[channel].levels[grid.pixel_at(index)], channel);
  }
  return encode_for_port(Tensor::of_floats(input.shape, values), {}, input.dtype);
}

Image from_model_input(const Tensor& input, const Preprocessing& steps) {
  check_image_input(steps, input.type());
  const InputGrid grid(steps, input.type());
  const std::vector<float> values = input.to_floats();
  Image image;
  image.allocate(grid.width(), grid.height(), 3);
  for (int64_t index = 0; index < grid.pixels() * steps.channels(); ++index) {
    const int64_t channel = grid.channel_at(index);
    const auto level = static_cast<uint8_t>(std::lround(std::clamp(grid.level_of(values[index], channel), 0.0, 255.0)));
    uint8_t* pixel = &image.pixels[3 * grid.pixel_at(index)];
    std::fill_n(pixel + grid.rgb_position(channel), steps.color == Color::kGray ? 3 : 1, level);
  }
  return image;
}

}  // namespace omf
