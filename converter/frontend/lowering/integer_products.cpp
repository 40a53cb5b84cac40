#include "converter/frontend/lowering/integer_products.h"

#include "converter/frontend/lowering/axes.h"
#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/reductions.h"

namespace omf {

DynamicLevels quantize_dynamically(ImportBuilder& b, ValueId x) {
  const auto largest = [&](ValueId values) {
    return Term(b, lower_reduce(b, ReduceKind::kMax, values, iota(b.rank(x)))).reshape({}).at_least(0.0);
  };
  const Term below_zero = largest(b.unary(UnaryKind::kNeg, x));
  const Term range = largest(x) + below_zero;
  const Term is_all_zero = !range;
  const Term scale = choose(is_all_zero, range.like(1.0), range / int64_t{UINT8_MAX});
  const Term zero_point = (below_zero / scale).at_most(int64_t{UINT8_MAX}).apply(UnaryKind::kRound);
  const QuantParameters parameters{.scale = scale.id(), .zero_point = zero_point.id()};
  return {.levels = b.quantize(x, parameters, DType::kUint8), .parameters = parameters};
}

KernelLevels for_integer_kernels(ImportBuilder& b, const IntegerOperand& x) {
  const DType dtype = b.type(x.levels).dtype;
  require(dtype == DType::kInt8 || dtype == DType::kUint8, "the levels must be int8 or uint8");
  const LevelRange range = LevelRange::of(dtype);
  const std::optional<float> known_zero = b.scalar_value(x.zero_point);
  const float zero = known_zero.value_or(0);
  require(zero >= static_cast<float>(range.lowest) && zero <= static_cast<float>(range.highest),
          "the zero point is not a level");
  const Encoding encoding = Encoding::uint8(1, static_cast<int32_t>(zero) - range.lowest);
  const Term steps = Term(b, b.to_float(x.levels)) - zero;
  return {.steps = {b, b.add(Convert{}, {b.add(Convert{}, {steps.id()}, encoding)})},
          .remaining_zero_point = known_zero ? std::nullopt : std::optional(Term(b, x.zero_point))};
}

Term lower_integer_matmul(ImportBuilder& b, const IntegerOperand& left, const IntegerOperand& right) {
  const ValueId one = b.scalar(1);
  const ValueId weights = b.dequantize(right.levels, {.scale = one, .zero_point = right.zero_point});
  if (b.graph().constant(weights) == nullptr || b.rank(weights) != 2) {
    return {b, lower_matmul(b, b.dequantize(left.levels, {.scale = one, .zero_point = left.zero_point}), weights)};
  }
  const KernelLevels input = for_integer_kernels(b, left);
  const Term sums(b, lower_matmul(b, input.steps.id(), weights));
  if (!input.remaining_zero_point) return sums;
  const Term column_sums(b, erase_axis(b, lower_reduce(b, ReduceKind::kSum, weights, {0}), 1));
  return sums - *input.remaining_zero_point * column_sums;
}

}  // namespace omf
