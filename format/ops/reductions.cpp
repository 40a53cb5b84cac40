#include "format/ops/reductions.h"

#include <array>

namespace omf {
namespace {

void check_axes(const AxisRange& axes, const TensorType& type) {
  check_axis(axes.first, type);
  require(axes.count >= 1 && axes.count <= type.rank() - axes.first, "too many axes");
}

TensorType float_or_int64(const Operands& in) {
  require(in.only().is_real() || in[0].dtype == DType::kInt64, "the input must be float32 or int64");
  return in[0].decoded();
}

}  // namespace

const char* name_of(ReduceKind kind) {
  static constexpr std::array kNames{"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"};
  static_assert(kNames.size() == static_cast<size_t>(ReduceKind::kLast) + 1);
  return kNames.at(static_cast<size_t>(kind));
}

Types Reduce::infer(const Operands& in) const {
  TensorType type = float_or_int64(in);
  check_axes(axes, type);
  std::fill_n(type.shape.begin() + axes.first, axes.count, 1);
  return {type};
}

Types Normalize::infer(const Operands& in) const {
  in.expect_at_most(kOperandCount);
  check_axes(axes, in.real(kInput));
  in.expect_optional(kGain, {in[kInput].channels()});
  in.expect_optional(kShift, {in[kInput].channels()});
  return {in[kInput].decoded()};
}

Types Softmax::infer(const Operands& in) const {
  in.expect_at_most(1);
  check_axis(axis, in.real(0));
  return {in[0].decoded()};
}

Types CumSum::infer(const Operands& in) const {
  check_axis(axis, in[0]);
  return {float_or_int64(in)};
}

Types TopK::infer(const Operands& in) const {
  TensorType type = float_or_int64(in);
  check_axis(axis, type);
  require(count >= 0 && count <= type.shape[axis], "cannot take ", count, " of ", type.shape[axis], " elements");
  type.shape[axis] = count;
  return {type, {DType::kInt64, type.shape}};
}

}  // namespace omf
