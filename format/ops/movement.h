#pragma once

#include "format/ops/common.h"

namespace omf {

/// Base of operators whose one attribute is the shape of their result.
struct ToShape {
  Shape shape;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("shape", self.shape);
  }
};

/// The same bytes under another shape. Its result may share the memory of its input.
struct Reshape : ToShape {
  static constexpr const char* kName = "Reshape";
  static constexpr Traits kTraits{QuantRule::kMoves, CostRule::kMemoryTraffic, AxisRule::kFixed, {OperandRole::kData}};
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis) const;
};

/// Repeats axes of length 1.
struct Broadcast : ToShape {
  static constexpr const char* kName = "Broadcast";
  static constexpr Traits kTraits{QuantRule::kMoves, CostRule::kMemoryTraffic, AxisRule::kFixed, {OperandRole::kData}};
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis) const;
};

/// Axis i of the result is axis order[i] of the input.
struct Transpose {
  static constexpr const char* kName = "Transpose";
  static constexpr Traits kTraits{QuantRule::kMoves, CostRule::kMemoryTraffic, AxisRule::kFixed, {OperandRole::kData}};
  Shape order;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("order", self.order);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& /*in*/, size_t /*operand*/, int64_t result_axis) const {
    return order[result_axis];
  }
};

/// Along each axis, `shape` elements from `starts` on, `steps` apart. Steps may be negative.
struct Slice {
  static constexpr const char* kName = "Slice";
  static constexpr Traits kTraits{
      QuantRule::kMoves, CostRule::kMemoryTraffic, AxisRule::kTransposable, {OperandRole::kData}};
  Shape starts, steps, shape;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("starts", self.starts)("steps", self.steps)("shape", self.shape);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis) const;
  std::optional<Slice> before_transpose(const Operands& in, const Shape& order) const;
};

/// Surrounds the input with copies of its second operand, a scalar. Other padding modes are a Gather.
struct Pad {
  static constexpr const char* kName = "Pad";
  static constexpr Traits kTraits{QuantRule::kAny,
                                  CostRule::kMemoryTraffic,
                                  AxisRule::kTransposable,
                                  {OperandRole::kData, OperandRole::kParameter}};
  Shape before, after;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("before", self.before)("after", self.after);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& /*in*/, size_t operand, int64_t result_axis) const {
    return same_axis_if(operand == 0 && before[result_axis] == 0 && after[result_axis] == 0, result_axis);
  }
  std::optional<Pad> before_transpose(const Operands& in, const Shape& order) const;
};

struct Concat : AlongAxis {
  static constexpr const char* kName = "Concat";
  static constexpr Traits kTraits{
      QuantRule::kAny, CostRule::kMemoryTraffic, AxisRule::kTransposable, {OperandRole::kData}};
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kEightBits; }
  SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis) const;
  std::optional<Concat> before_transpose(const Operands& /*in*/, const Shape& order) const {
    return with_axis_followed(*this, order);
  }
};

}  // namespace omf
