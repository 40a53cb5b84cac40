#pragma once

#include "format/ops/common.h"

namespace omf {

/// `count` adjacent axes, from `first` on.
struct AxisRange {
  int64_t first = 0, count = 1;

  bool contains(int64_t axis) const { return axis >= first && axis < first + count; }
  /// Where these axes of a transpose by `order` were before it, if they were adjacent there too.
  std::optional<AxisRange> before_transpose(const Shape& order) const;
  AxisSplit split(const Shape& shape) const { return {shape, first, count}; }

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("first", self.first)("count", self.count);
  }
};

enum class ReduceKind : uint8_t { kSum, kMean, kMax, kMin, kProd, kLast = kProd };

const char* name_of(ReduceKind kind);

/// Reduces float32 or int64. The reduced axes stay, with length 1.
struct Reduce {
  static constexpr const char* kName = "Reduce";
  static constexpr Traits kTraits{
      QuantRule::kAny, CostRule::kMemoryTraffic, AxisRule::kTransposable, {OperandRole::kData}};
  ReduceKind kind = ReduceKind::kSum;
  AxisRange axes;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("kind", self.kind)("axes", self.axes);
  }
  Types infer(const Operands& in) const;
  ValueRule value_rule(const Operands& in) const;
  PrecisionNeed precision_need(size_t operand) const;
  SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis) const;
  std::optional<Reduce> before_transpose(const Operands& in, const Shape& order) const;
};

/// (x - mean) / sqrt(variance + epsilon) over some axes, times an optional gain, plus an optional shift. Both have one
/// value per index of the last axis. This is layer, instance and group normalization.
struct Normalize {
  static constexpr const char* kName = "Normalize";
  static constexpr Traits kTraits{QuantRule::kNever,
                                  CostRule::kMemoryTraffic,
                                  AxisRule::kTransposable,
                                  {OperandRole::kData, OperandRole::kParameter}};
  enum Operand : size_t { kInput, kGain, kShift, kOperandCount };
  AxisRange axes;
  float epsilon = 0;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("axes", self.axes)("epsilon", self.epsilon);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& /*in*/, size_t operand, int64_t result_axis) const {
    return same_axis_if(operand == kInput && !axes.contains(result_axis), result_axis);
  }
  std::optional<Normalize> before_transpose(const Operands& in, const Shape& order) const;
};

struct Softmax {
  static constexpr const char* kName = "Softmax";
  static constexpr Traits kTraits{
      QuantRule::kNever, CostRule::kMemoryTraffic, AxisRule::kTransposable, {OperandRole::kData}};
  int64_t axis = 0;
  bool logarithm = false;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("axis", self.axis)("logarithm", self.logarithm);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& /*in*/, size_t /*operand*/, int64_t result_axis) const {
    return same_axis_if(result_axis != axis, result_axis);
  }
  std::optional<Softmax> before_transpose(const Operands& /*in*/, const Shape& order) const {
    return with_axis_followed(*this, order);
  }
};

/// Running sums of float32 or int64.
struct CumSum {
  static constexpr const char* kName = "CumSum";
  static constexpr Traits kTraits{
      QuantRule::kNever, CostRule::kMemoryTraffic, AxisRule::kTransposable, {OperandRole::kData}};
  int64_t axis = 0;
  bool exclusive = false, reverse = false;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("axis", self.axis)("exclusive", self.exclusive)("reverse", self.reverse);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kHomogeneous; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& /*in*/, size_t /*operand*/, int64_t result_axis) const {
    return same_axis_if(result_axis != axis, result_axis);
  }
  std::optional<CumSum> before_transpose(const Operands& /*in*/, const Shape& order) const {
    return with_axis_followed(*this, order);
  }
};

/// The `count` largest or smallest of float32 or int64, in order, and their indices. Also ArgMax and ArgMin.
struct TopK {
  static constexpr const char* kName = "TopK";
  static constexpr Traits kTraits{QuantRule::kNever, CostRule::kMemoryTraffic, AxisRule::kMixed, {OperandRole::kData}};
  int64_t axis = 0, count = 1;
  bool largest = true;
  bool last_of_equals = false;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("axis", self.axis)("count", self.count)("largest", self.largest)("last_of_equals", self.last_of_equals);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

}  // namespace omf
