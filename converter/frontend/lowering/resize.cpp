#include "converter/frontend/lowering/resize.h"

#include <cmath>

#include "format/limits.h"

namespace omf {
namespace {

Coordinates core_coordinates(ResizeGrid grid, int64_t size) {
  switch (grid) {
    case ResizeGrid::kHalfPixel:
    case ResizeGrid::kTensorFlowNearest:
      return Coordinates::kHalfPixel;
    case ResizeGrid::kAsymmetric:
      return Coordinates::kAsymmetric;
    case ResizeGrid::kAlignCorners:
      return Coordinates::kAlignCorners;
    case ResizeGrid::kHalfPixelSymmetric:
      return Coordinates::kHalfPixelSymmetric;
    case ResizeGrid::kPyTorchHalfPixel:
      return size == 1 ? Coordinates::kAlignCorners : Coordinates::kHalfPixel;
  }
  internal_error("unknown resize grid");
}

float nearest_element(float position, NearestRule rule, float scale) {
  switch (rule) {
    case NearestRule::kHalfDown:
      return std::ceil(position - 0.5F);
    case NearestRule::kHalfUp:
      return std::floor(position + 0.5F);
    case NearestRule::kFloor:
      return std::floor(position);
    case NearestRule::kCeil:
      return std::ceil(position);
    case NearestRule::kFloorUnlessShrinking:
      return scale < 1 ? std::ceil(position) : std::floor(position);
  }
  internal_error("unknown rule for nearest neighbours");
}

/// For each output element, the index of the input element that it copies.
Shape nearest_sources(const Resize& op, const ResizeMode& mode, int64_t length) {
  Shape sources(op.size);
  for (int64_t index = 0; index < op.size; ++index) {
    const float position = mode.grid == ResizeGrid::kTensorFlowNearest ? (static_cast<float>(index) + 0.5F) / op.scale
                                                                       : op.source(index, length);
    const auto source = static_cast<int64_t>(nearest_element(position, mode.nearest, op.scale));
    sources[index] = std::clamp<int64_t>(source, 0, length - 1);
  }
  return sources;
}

ValueId resize_axis(Builder& b, ValueId x, const AxisTarget& target, const ResizeMode& mode) {
  const int64_t length = b.shape(x)[target.axis];
  if (target.size == length && target.scale == 1) return x;
  require(length > 0 && target.size > 0 && target.size <= limits::kFoldGrowth, "cannot resize an axis of ", length,
          " to ", target.size);
  const Resize op{.axis = target.axis,
                  .size = target.size,
                  .scale = target.scale,
                  .interpolation = mode.interpolation,
                  .coordinates = core_coordinates(mode.grid, target.size),
                  .cubic_coefficient = mode.cubic_coefficient,
                  .exclude_outside = mode.exclude_outside,
                  .antialias = mode.antialias};
  if (mode.interpolation != Interpolation::kNearest) return b.add(op, {x});
  return b.add(Gather{{target.axis}}, {x, b.ints(nearest_sources(op, mode, length))});
}

}  // namespace

std::vector<AxisTarget> targets_from_scales(const Shape& input, const Shape& axes, const std::vector<float>& scales) {
  require(scales.size() == axes.size(), "expected one scale per axis");
  std::vector<AxisTarget> targets;
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t length = input[axes[index]];
    const float scale = scales[index];
    const float size = scale * static_cast<float>(length);
    require(scale > 0 && size <= static_cast<float>(limits::kDimension), "a scale is out of range");
    // A float cannot hold every length, so one that stays is not passed through it.
    targets.push_back({.axis = axes[index], .size = scale == 1 ? length : static_cast<int64_t>(size), .scale = scale});
  }
  return targets;
}

std::vector<AxisTarget> targets_from_sizes(const Shape& input, const Shape& axes, const Shape& sizes,
                                           AspectPolicy policy) {
  require(sizes.size() == axes.size() && !sizes.empty(), "expected one size per axis");
  std::vector<AxisTarget> targets;
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t length = input[axes[index]];
    const int64_t size = sizes[index];
    require(size <= limits::kDimension && (length > 0 || size == 0), "a size is out of range");
    const float scale = size == length ? 1 : static_cast<float>(size) / static_cast<float>(length);
    targets.push_back({.axis = axes[index], .size = size, .scale = scale});
  }
  if (policy == AspectPolicy::kStretch) return targets;

  const auto [smallest, largest] = std::ranges::minmax(targets, {}, &AxisTarget::scale);
  const float common = policy == AspectPolicy::kNotLarger ? smallest.scale : largest.scale;
  for (AxisTarget& target : targets) {
    target.scale = common;
    target.size = std::llround(common * static_cast<float>(input[target.axis]));
  }
  return targets;
}

ValueId lower_resize(Builder& b, ValueId x, const std::vector<AxisTarget>& targets, const ResizeMode& mode) {
  // Inner axes first, so that the last and largest step works on long runs.
  for (size_t index = targets.size(); index-- > 0;) x = resize_axis(b, x, targets[index], mode);
  return x;
}

}  // namespace omf
