#pragma once

#include <functional>

#include "optimizer/builder.h"

namespace omf {

/// Resolves an axis that may count from the end.
int64_t resolve_axis(int64_t axis, int64_t rank);
/// The same for a list, which may not repeat an axis.
Shape resolve_axes(Shape axes, int64_t rank);

/// Adds an axis of length 1, with `axes_after` axes after it.
ValueId insert_axis(Builder& b, ValueId x, int64_t axes_after);
/// Removes the axis of length 1 that has `axes_after` axes after it.
ValueId erase_axis(Builder& b, ValueId x, int64_t axes_after);
/// Removes the given axes, which have length 1.
ValueId erase_axes(Builder& b, ValueId x, Shape axes);

/// Stacks tensors of one shape along a new axis.
ValueId stack(Builder& b, std::vector<ValueId> parts, int64_t axis);
/// Cuts an axis into parts, whose sizes must add up to its length.
std::vector<ValueId> split_into(Builder& b, ValueId x, int64_t axis, const Shape& sizes);
/// One index of an axis, without that axis.
ValueId pick_index(Builder& b, ValueId x, int64_t axis, int64_t index);

/// [N, C, H, W] or [N, C, W] as NHWC, the layout of the core's spatial operators. A line becomes a picture of one row.
ValueId to_channels_last(Builder& b, ValueId x);
/// The way back, to a tensor of `rank` axes.
ValueId to_channels_first(Builder& b, ValueId x, int64_t rank);

/// The order of axes that moves the last one to the second place.
Shape channels_to_front(int64_t rank);
/// Applies `lower`, which wants channels on axis 1, to a tensor that may have them last. The result has its layout.
ValueId in_channels_first(Builder& b, ValueId x, bool has_channels_last, const std::function<ValueId(ValueId)>& lower);

}  // namespace omf
