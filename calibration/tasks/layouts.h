#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "calibration/tasks/task.h"

/// How answers lie in output tensors. A type that cannot hold such an answer has no layout.
namespace omf {

/// Whether the type is that of class numbers, as an ArgMax gives them.
inline bool holds_indices(const TensorType& type) { return type.dtype == DType::kInt32 || type.dtype == DType::kInt64; }

/// The number of scores in each row: the second axis of [batch, classes, 1, 1], and otherwise the last.
int64_t class_axis_length(const TensorType& type);

/// A value per channel for each cell of a grid: a mask's scores, or heatmaps. Of a batch, only the first is read.
struct GridLayout {
  int64_t channels = 0, height = 0, width = 0;
  bool channels_first = true;

  int64_t cells() const { return height * width; }
  int64_t position(int64_t channel, int64_t cell) const {
    return channels_first ? channel * cells() + cell : cell * channels + channel;
  }
};

/// Takes NCHW or NHWC, whichever gives the grid the proportions of the picture, and else the fewer channels.
std::optional<GridLayout> grid_layout(const TensorType& type, const std::optional<PictureSize>& picture);

/// Rows of x and y, perhaps with further numbers: [..., points, 2 or 3], or [1, 2 * points].
struct PointLayout {
  int64_t points = 0, columns = 0;
};

std::optional<PointLayout> point_layout(const TensorType& type);

/// Class scores for each step along a line of text: [1, steps, classes], [steps, 1, classes] or [steps, classes].
struct StepLayout {
  int64_t steps = 0, classes = 0;
};

std::optional<StepLayout> step_layout(const TensorType& type);

/// Whether an output's name holds any of the words, in either case.
bool is_named_like(const std::string& name, std::initializer_list<std::string_view> words);

}  // namespace omf
