#include "format/ops/indexing.h"

namespace omf {
namespace {

const Shape& index_shape(const Operands& in) {
  require(in[1].dtype == DType::kInt64, "indices must be int64");
  return in[1].shape;
}

/// The shape of the elements that per-element indices address.
Shape addressed_elements(const Operands& in, int64_t axis) {
  check_axis(axis, in[0]);
  check_rank(in[1], in[0].rank());
  for (int64_t other = 0; other < in[0].rank(); ++other) {
    require(other == axis || in[1].shape[other] <= in[0].shape[other], "the indices are larger than the data");
  }
  return index_shape(in);
}

/// The shape of the slices that index tuples address.
Shape addressed_slices(const Operands& in, int64_t batch_axes) {
  const Shape& data = in[0].shape;
  Shape shape = index_shape(in);
  require(batch_axes >= 0 && batch_axes < in[1].rank() && batch_axes + shape.back() <= in[0].rank() &&
              std::equal(data.begin(), data.begin() + batch_axes, shape.begin()),
          "the indices do not match the data");
  const int64_t first_free = batch_axes + shape.back();
  shape.pop_back();
  shape.insert(shape.end(), data.begin() + first_free, data.end());
  return shape;
}

Types scatter_result(const Operands& in, const Shape& updates, ScatterMode mode) {
  in.expect_at_most(3);
  require(in[2].dtype == in[0].dtype && in[2].shape == updates, "the updates do not match the indices");
  if (mode != ScatterMode::kReplace && !in[0].is_real() && in[0].dtype != DType::kInt64) {
    unsupported("a reducing scatter needs float32 or int64");
  }
  return {in[0].decoded()};
}

}  // namespace

Types Gather::infer(const Operands& in) const {
  in.expect_at_most(2);
  check_axis(axis, in[0]);
  Shape shape = in[0].shape;
  const Shape& indices = index_shape(in);
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  return {{in[0].dtype, shape}};
}

SourceAxis Gather::source_axis(const Operands& in, size_t operand, int64_t result_axis) const {
  // In the result, the axes of the indices stand in the place of `axis`.
  const int64_t index_axes = in[1].rank();
  const bool from_indices = result_axis >= axis && result_axis < axis + index_axes;
  if (from_indices != (operand == 1)) return std::nullopt;
  if (from_indices) return result_axis - axis;
  return result_axis < axis ? result_axis : result_axis - index_axes + 1;
}

std::optional<Gather> Gather::before_transpose(const Operands& in, const Shape& order) const {
  const bool keeps_rank = in[1].rank() == 1;
  return keeps_rank ? with_axis_followed(*this, order) : std::nullopt;
}

Types GatherElements::infer(const Operands& in) const {
  in.expect_at_most(2);
  return {{in[0].dtype, addressed_elements(in, axis)}};
}

Types GatherND::infer(const Operands& in) const {
  in.expect_at_most(2);
  return {{in[0].dtype, addressed_slices(in, batch_axes)}};
}

SourceAxis GatherND::source_axis(const Operands& in, size_t operand, int64_t result_axis) const {
  // The result has the axes of the indices but their last, and then those of the data that they do not address.
  const int64_t index_axes = in[1].rank() - 1;
  if (operand == 1) return same_axis_if(result_axis < index_axes, result_axis);
  if (result_axis < index_axes) return same_axis_if(result_axis < batch_axes, result_axis);
  return result_axis - index_axes + batch_axes + in[1].channels();
}

Types ScatterElements::infer(const Operands& in) const {
  return scatter_result(in, addressed_elements(in, axis), mode);
}
Types ScatterND::infer(const Operands& in) const { return scatter_result(in, addressed_slices(in, 0), mode); }

}  // namespace omf
