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

std::optional<AxisRange> AxisRange::before_transpose(const Shape& order) const {
  const auto [lowest, highest] = std::minmax_element(order.begin() + first, order.begin() + first + count);
  if (*highest - *lowest + 1 != count) return std::nullopt;
  return AxisRange{*lowest, count};
}

Types Reduce::infer(const Operands& in) const {
  TensorType type = float_or_int64(in);
  check_axes(axes, type);
  std::fill_n(type.shape.begin() + axes.first, axes.count, 1);
  return {type};
}

ValueRule Reduce::value_rule(const Operands& in) const {
  if (axes.split(in[0].shape).length == 1) return ValueRule::kCopied;
  return kind == ReduceKind::kProd ? ValueRule::kComputed : ValueRule::kHomogeneous;
}

PrecisionNeed Reduce::precision_need(size_t /*operand*/) const {
  return kind == ReduceKind::kMean ? PrecisionNeed::kEightBits : PrecisionNeed::kHalf;
}

SourceAxis Reduce::source_axis(const Operands& in, size_t /*operand*/, int64_t result_axis) const {
  return same_axis_if(!axes.contains(result_axis) || axes.split(in[0].shape).length == 1, result_axis);
}

std::optional<Reduce> Reduce::before_transpose(const Operands& /*in*/, const Shape& order) const {
  const std::optional<AxisRange> followed = axes.before_transpose(order);
  if (!followed) return std::nullopt;
  return Reduce{kind, *followed};
}

Types Normalize::infer(const Operands& in) const {
  in.expect_at_most(kOperandCount);
  check_axes(axes, in.real(kInput));
  in.expect_optional(kGain, {in[kInput].channels()});
  in.expect_optional(kShift, {in[kInput].channels()});
  return {in[kInput].decoded()};
}

std::optional<Normalize> Normalize::before_transpose(const Operands& in, const Shape& order) const {
  const std::optional<AxisRange> followed = axes.before_transpose(order);
  const bool is_tied_to_last_axis = in.has(kGain) || in.has(kShift);
  if (!followed || is_tied_to_last_axis) return std::nullopt;
  return Normalize{*followed, epsilon};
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
