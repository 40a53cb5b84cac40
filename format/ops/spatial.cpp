#include "format/ops/spatial.h"

#include "format/limits.h"

namespace omf {
namespace {

void check_window(const Window& window, int64_t least_padding) {
  const auto within = [](int64_t value, int64_t least) { return value >= least && value <= limits::kWindowExtent; };
  require(within(window.size, 1) && within(window.stride, 1) && within(window.dilation, 1) &&
              within(window.span(), 1) && within(window.pad_before, least_padding) &&
              within(window.pad_after, least_padding),
          "window size, stride, dilation or padding is out of range");
}

}  // namespace

int64_t Window::output_extent(int64_t input) const {
  check_window(*this, 0);
  const int64_t padded_input = input + pad_before + pad_after;
  require(input > 0 && padded_input >= span(), "a window of ", span(), " does not fit an input of ", padded_input);
  return (padded_input - span()) / stride + 1;
}

int64_t Window::transposed_extent(int64_t input) const {
  check_window(*this, -limits::kWindowExtent);
  const int64_t extent = (input - 1) * stride + span() - pad_before - pad_after;
  require(input > 0 && extent > 0, "the padding leaves no output");
  return extent;
}

Types Pool2d::infer(const Operands& in) const {
  in.expect_at_most(1);
  check_rank(in.real(0), 4);
  const Shape& x = in[0].shape;
  return {{DType::kFloat32, {x[0], rows.output_extent(x[1]), cols.output_extent(x[2]), x[3]}}};
}

float Resize::source(int64_t index, int64_t input) const {
  const auto at = static_cast<float>(index);
  const auto length = static_cast<float>(input);
  if (coordinates == Coordinates::kAsymmetric) return at / scale;
  if (coordinates == Coordinates::kAlignCorners)
    return size == 1 ? 0 : at * (length - 1) / static_cast<float>(size - 1);
  const float half_pixel = (at + 0.5F) / scale - 0.5F;
  if (coordinates == Coordinates::kHalfPixel) return half_pixel;
  return half_pixel + length / 2 * (1 - static_cast<float>(size) / (scale * length));
}

Types Resize::infer(const Operands& in) const {
  in.expect_at_most(1);
  check_axis(axis, in.real(0));
  Shape shape = in[0].shape;
  require(interpolation != Interpolation::kNearest && std::isfinite(cubic_coefficient), "invalid interpolation");
  const double exact_size = static_cast<double>(shape[axis]) * scale;
  require(size > 0 && exact_size > 0.25 && std::fabs(exact_size - static_cast<double>(size)) <= 1 + exact_size * 1e-6,
          "the scale does not match the size");
  shape[axis] = size;
  return {{DType::kFloat32, shape}};
}

Types GridSample::infer(const Operands& in) {
  in.expect_at_most(2);
  check_rank(in.real(0), 4);
  check_rank(in.real(1), 4);
  const Shape& image = in[0].shape;
  const Shape& grid = in[1].shape;
  require(grid[0] == image[0] && grid[3] == 2 && image[1] > 0 && image[2] > 0, "the grid does not match the image");
  return {{DType::kFloat32, {grid[0], grid[1], grid[2], image[3]}}};
}

Types NonMaxSuppression::infer(const Operands& in) const {
  in.expect_at_most(2);
  check_rank(in.real(1), 3);
  const Shape& scores = in[1].shape;
  require(in.real(0).shape == Shape{scores[0], scores[2], 4}, "the boxes do not match the scores");
  require(max_per_class >= 0, "the number of boxes to keep is negative");
  const int64_t capacity = scores[0] * scores[1] * std::min(max_per_class, scores[2]);
  return {{DType::kInt64, {capacity, 3}}, {DType::kInt64, {}}};
}

}  // namespace omf
