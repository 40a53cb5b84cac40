#include "converter/frontend/lowering/axes.h"

#include <functional>
#include <set>

namespace omf {

int64_t resolve_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Shape resolve_axes(Shape axes, int64_t rank) {
  for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
  require(std::set(axes.begin(), axes.end()).size() == axes.size(), "an axis is listed twice");
  return axes;
}

ValueId insert_axis(Builder& b, ValueId x, int64_t axes_after) {
  Shape shape = b.shape(x);
  shape.insert(shape.end() - axes_after, 1);
  return b.reshape(x, shape);
}

ValueId erase_axis(Builder& b, ValueId x, int64_t axes_after) { return erase_axes(b, x, {b.rank(x) - 1 - axes_after}); }

ValueId erase_axes(Builder& b, ValueId x, Shape axes) {
  Shape shape = b.shape(x);
  std::ranges::sort(axes, std::greater());
  for (const int64_t axis : axes) shape.erase(shape.begin() + axis);
  return b.reshape(x, shape);
}

ValueId stack(Builder& b, std::vector<ValueId> parts, int64_t axis) {
  for (ValueId& part : parts) {
    require(axis <= b.rank(part), "the tensors differ in rank");
    part = insert_axis(b, part, b.rank(part) - axis);
  }
  return b.concat(std::move(parts), axis);
}

std::vector<ValueId> split_into(Builder& b, ValueId x, int64_t axis, const Shape& sizes) {
  const int64_t length = b.shape(x)[axis];
  std::vector<ValueId> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    require(size >= 0 && size <= length - start, "the parts do not fit an axis of ", length);
    parts.push_back(b.slice(x, axis, start, size));
    start += size;
  }
  require(start == length, "the parts do not add up to an axis of ", length);
  return parts;
}

ValueId pick_index(Builder& b, ValueId x, int64_t axis, int64_t index) {
  return erase_axes(b, b.slice(x, axis, index, 1), {axis});
}

ValueId to_channels_last(Builder& b, ValueId x) {
  if (b.rank(x) != 3 && b.rank(x) != 4) {
    unsupported("only 1-D and 2-D windows are supported, and the input is ", to_string(b.type(x)));
  }
  return b.transpose(b.rank(x) == 3 ? insert_axis(b, x, 1) : x, {0, 2, 3, 1});
}

ValueId to_channels_first(Builder& b, ValueId x, int64_t rank) {
  const ValueId result = b.transpose(x, {0, 3, 1, 2});
  return rank == 3 ? erase_axis(b, result, 1) : result;
}

Shape channels_to_front(int64_t rank) {
  require(rank >= 3, "the input has no spatial axis");
  Shape order = iota(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

ValueId in_channels_first(Builder& b, ValueId x, bool has_channels_last, const std::function<ValueId(ValueId)>& lower) {
  if (!has_channels_last) return lower(x);
  const Shape order = channels_to_front(b.rank(x));
  return b.transpose(lower(b.transpose(x, order)), inverse(order));
}

}  // namespace omf
