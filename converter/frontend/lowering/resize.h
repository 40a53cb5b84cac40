#pragma once

#include <vector>

#include "optimizer/builder.h"

namespace omf {

/// Where output index i lies on the input axis. The first four are the core's own Coordinates.
enum class ResizeGrid : uint8_t {
  kHalfPixel,
  kAsymmetric,
  kAlignCorners,
  kHalfPixelSymmetric,
  kPyTorchHalfPixel,   ///< As kHalfPixel, but an output of one element reads position 0.
  kTensorFlowNearest,  ///< (i + 0.5) / scale, for nearest neighbours only.
};

/// Which element is the nearest to a position.
enum class NearestRule : uint8_t {
  kHalfDown,
  kHalfUp,
  kFloor,
  kCeil,
  kFloorUnlessShrinking,  ///< kCeil where the scale is below 1.
};

struct ResizeMode {
  Interpolation interpolation = Interpolation::kNearest;
  ResizeGrid grid = ResizeGrid::kAsymmetric;
  NearestRule nearest = NearestRule::kFloor;
  // As in the core's Resize.
  float cubic_coefficient = Resize().cubic_coefficient;
  bool exclude_outside = false;
  bool antialias = false;
};

/// What one axis is resized to. The scale places the samples, and need not be exactly size / input.
struct AxisTarget {
  int64_t axis, size;
  float scale;
};

/// How wanted sizes are changed so that all axes share one scale.
enum class AspectPolicy : uint8_t { kStretch, kNotLarger, kNotSmaller };

std::vector<AxisTarget> targets_from_scales(const Shape& input, const Shape& axes, const std::vector<float>& scales);
std::vector<AxisTarget> targets_from_sizes(const Shape& input, const Shape& axes, const Shape& sizes,
                                           AspectPolicy policy);

/// Resizing is separable, so it becomes one operator per axis: a Resize, or for nearest neighbours a Gather.
ValueId lower_resize(Builder& b, ValueId x, const std::vector<AxisTarget>& targets, const ResizeMode& mode);

}  // namespace omf
