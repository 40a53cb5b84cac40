#include "converter/frontend/lowering/reductions.h"

#include <cfloat>

namespace omf {
namespace {

/// One Reduce takes only adjacent axes: {0, 2, 3} becomes {0} and {2, 3}.
std::vector<AxisRange> adjacent_runs(Shape axes) {
  std::ranges::sort(axes);
  std::vector<AxisRange> runs;
  for (const int64_t axis : axes) {
    if (!runs.empty() && runs.back().first + runs.back().count == axis) {
      ++runs.back().count;
    } else {
      runs.push_back({.first = axis, .count = 1});
    }
  }
  return runs;
}

}  // namespace

ValueId widen(Builder& b, ValueId x) { return b.type(x).is_real() ? x : b.cast(x, DType::kInt64); }

ValueId widened(Builder& b, ValueId x, const std::function<ValueId(ValueId)>& lower) {
  return b.cast(lower(widen(b, x)), b.type(x).dtype);
}

ValueId lower_reduce(Builder& b, ReduceKind kind, ValueId x, Shape axes) {
  if (axes.empty()) return x;
  const bool is_integer = !b.type(x).is_real();
  const int64_t terms = product(permuted(b.shape(x), axes));
  if (is_integer && terms == 0 && (kind == ReduceKind::kMax || kind == ReduceKind::kMin)) {
    unsupported("the extreme of no integers is not supported");
  }
  // An integer mean has to round once, at the end.
  const bool divides_last = is_integer && kind == ReduceKind::kMean;
  const std::vector<AxisRange> runs = adjacent_runs(std::move(axes));
  return widened(b, x, [&](ValueId value) {
    for (const AxisRange& run : runs) {
      value = b.add(Reduce{.kind = divides_last ? ReduceKind::kSum : kind, .axes = run}, {value});
    }
    return divides_last ? b.binary(BinaryKind::kDiv, value, b.ints({terms})) : value;
  });
}

ValueId sum_of_squares(Builder& b, ValueId x, const Shape& axes) {
  return lower_reduce(b, ReduceKind::kSum, b.binary(BinaryKind::kMul, x, x), axes);
}

ValueId sum_of_magnitudes(Builder& b, ValueId x, const Shape& axes) {
  const ValueId magnitudes = widened(b, x, [&](ValueId wide) {
    if (b.type(wide).is_real()) return b.unary(UnaryKind::kAbs, wide);
    return b.binary(BinaryKind::kMax, wide, b.binary(BinaryKind::kMul, wide, b.scalar(-1, DType::kInt64)));
  });
  return lower_reduce(b, ReduceKind::kSum, magnitudes, axes);
}

ValueId euclidean_length(Builder& b, ValueId x, const Shape& axes) {
  return b.unary(UnaryKind::kSqrt, sum_of_squares(b, x, axes));
}

ValueId log_sum_exp(Builder& b, ValueId x, const Shape& axes) {
  // Taking off the largest value keeps Exp from overflowing. It has to be finite, since inf - inf is NaN.
  const ValueId peak = b.unary(UnaryKind::kClip, lower_reduce(b, ReduceKind::kMax, x, axes), -FLT_MAX, FLT_MAX);
  const ValueId powers = b.unary(UnaryKind::kExp, b.binary(BinaryKind::kSub, x, peak));
  return b.binary(BinaryKind::kAdd, b.unary(UnaryKind::kLog, lower_reduce(b, ReduceKind::kSum, powers, axes)), peak);
}

}  // namespace omf
