#include "calibration/tasks/layouts.h"

#include <algorithm>
#include <cmath>

#include "calibration/metrics/metrics.h"
#include "support/text.h"

namespace omf {

int64_t class_axis_length(const TensorType& type) {
  if (holds_class_scores(type)) return type.shape[1];
  return type.shape.empty() ? 1 : type.shape.back();
}

std::optional<GridLayout> grid_layout(const TensorType& type, const std::optional<PictureSize>& picture) {
  const Shape& shape = type.shape;
  if (type.elements() == 0 || shape.size() < 2 || shape.size() > 4) return std::nullopt;
  const auto is_grid = [](const GridLayout& grid) { return grid.height > 1 && grid.width > 1; };
  if (shape.size() < 4) {
    const GridLayout plane{.channels = 1, .height = shape[shape.size() - 2], .width = shape.back()};
    return is_grid(plane) ? std::optional(plane) : std::nullopt;
  }
  const GridLayout nchw{.channels = shape[1], .height = shape[2], .width = shape[3], .channels_first = true};
  const GridLayout nhwc{.channels = shape[3], .height = shape[1], .width = shape[2], .channels_first = false};
  if (!is_grid(nchw) && !is_grid(nhwc)) return std::nullopt;
  if (is_grid(nchw) != is_grid(nhwc)) return is_grid(nchw) ? nchw : nhwc;
  const auto distortion = [&](const GridLayout& grid) {
    if (!picture) return 0.0;
    return std::fabs(std::log(static_cast<double>(grid.width * picture->height) /
                              static_cast<double>(grid.height * picture->width)));
  };
  return std::pair(distortion(nchw), nchw.channels) <= std::pair(distortion(nhwc), nhwc.channels) ? nchw : nhwc;
}

std::optional<PointLayout> point_layout(const TensorType& type) {
  if (type.rank() < 2 || type.elements() == 0) return std::nullopt;
  const int64_t last = type.shape.back();
  const bool is_one_table = type.elements() == last * type.shape[type.rank() - 2];
  if (!is_one_table) return std::nullopt;
  if (last == 2 || last == 3) return PointLayout{.points = type.elements() / last, .columns = last};
  if (last == type.elements() && last % 2 == 0) return PointLayout{.points = last / 2, .columns = 2};
  return std::nullopt;
}

std::optional<StepLayout> step_layout(const TensorType& type) {
  if (!holds_floats(type) || type.rank() < 2 || type.rank() > 3 || type.shape.back() < 2) return std::nullopt;
  const bool is_one_line = type.rank() == 2 || type.shape[0] == 1 || type.shape[1] == 1;
  const int64_t steps = type.elements() / type.shape.back();
  if (!is_one_line || steps < 2) return std::nullopt;
  return StepLayout{.steps = steps, .classes = type.shape.back()};
}

bool is_named_like(const std::string& name, std::initializer_list<std::string_view> words) {
  const std::string lower = lowercase(name);
  return std::ranges::any_of(words, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

}  // namespace omf
