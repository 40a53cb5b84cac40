#include "format/ops/movement.h"

#include <numeric>

#include "format/limits.h"

namespace omf {

Types Reshape::infer(const Operands& in) const {
  if (product(shape) != in.only().elements()) fail("cannot reshape ", to_string(in[0].shape), " to ", to_string(shape));
  return {{in[0].dtype, shape}};
}

SourceAxis Reshape::source_axis(const Operands& in, size_t /*operand*/, int64_t result_axis) const {
  const Shape& input = in[0].shape;
  const auto is_unchanged = [&](int64_t axis) {
    return input[axis] == shape[result_axis] && product(input, 0, axis) == product(shape, 0, result_axis);
  };
  // Axes of length 1 can match in several places. The channels then stay the channels.
  const bool is_last = result_axis + 1 == static_cast<int64_t>(shape.size());
  if (is_last && !input.empty() && is_unchanged(in[0].rank() - 1)) return in[0].rank() - 1;
  for (int64_t axis = 0; axis < in[0].rank(); ++axis) {
    if (is_unchanged(axis)) return axis;
  }
  return std::nullopt;
}

Types Broadcast::infer(const Operands& in) const {
  require(broadcast_shapes(in.only().shape, shape) == shape, "the input is larger than the result");
  return {{in[0].dtype, shape}};
}

SourceAxis Broadcast::source_axis(const Operands& in, size_t /*operand*/, int64_t result_axis) const {
  return broadcast_source(in[0].shape, shape, result_axis);
}

Types Transpose::infer(const Operands& in) const {
  Shape axes(in.only().shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
    fail(to_string(order), " is not an order of ", axes.size(), " axes");
  }
  return {{in[0].dtype, permuted(in[0].shape, order)}};
}

Types Slice::infer(const Operands& in) const {
  const Shape& input = in.only().shape;
  require(starts.size() == input.size() && steps.size() == input.size() && shape.size() == input.size(),
          "the slice does not match the rank of its input");
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t length = std::max<int64_t>(input[axis], 1);
    const auto inside = [&](int64_t index) { return index >= 0 && index < length; };
    require(shape[axis] >= 0 && shape[axis] <= input[axis] && inside(starts[axis]) && steps[axis] >= -length &&
                steps[axis] <= length && (shape[axis] == 0 || inside(starts[axis] + (shape[axis] - 1) * steps[axis])),
            "the slice leaves its input on axis ", axis);
  }
  return {{in[0].dtype, shape}};
}

SourceAxis Slice::source_axis(const Operands& in, size_t /*operand*/, int64_t result_axis) const {
  return same_axis_if(steps[result_axis] == 1 && shape[result_axis] == in[0].shape[result_axis], result_axis);
}

std::optional<Slice> Slice::before_transpose(const Operands& /*in*/, const Shape& order) const {
  const Shape back = inverse(order);
  return Slice{permuted(starts, back), permuted(steps, back), permuted(shape, back)};
}

Types Pad::infer(const Operands& in) const {
  in.expect_at_most(2);
  Shape shape = in[0].shape;
  require(before.size() == shape.size() && after.size() == shape.size(), "the padding does not match the rank");
  require(in[1].dtype == in[0].dtype && in[1].elements() == 1,
          "the padding value must be a scalar of the input's type");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (const int64_t amount : {before[axis], after[axis]}) {
      require(amount >= 0 && amount <= limits::kDimension, "padding of ", amount, " is beyond the limits");
      shape[axis] += amount;
    }
  }
  return {{in[0].dtype, shape}};
}

std::optional<Pad> Pad::before_transpose(const Operands& /*in*/, const Shape& order) const {
  const Shape back = inverse(order);
  return Pad{permuted(before, back), permuted(after, back)};
}

Types Concat::infer(const Operands& in) const {
  check_axis(axis, in[0]);
  Shape shape = in[0].shape;
  int64_t length = 0;
  for (size_t index = 0; index < in.size(); ++index) {
    check_rank(in[index], in[0].rank());
    shape[axis] = in[index].shape[axis];
    if (in[index].shape != shape || in[index].dtype != in[0].dtype) {
      fail("cannot join ", to_string(in[0]), " and ", to_string(in[index]), " along axis ", axis);
    }
    length += shape[axis];
  }
  shape[axis] = length;
  return {{in[0].dtype, shape}};
}

SourceAxis Concat::source_axis(const Operands& in, size_t operand, int64_t result_axis) const {
  const bool others_are_empty = result_axis == axis && in[operand].shape == infer(in)[0].shape;
  return same_axis_if(result_axis != axis || others_are_empty, result_axis);
}

}  // namespace omf
