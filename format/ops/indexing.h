#pragma once

#include "format/ops/common.h"

// These follow the ONNX operators of the same names. Indices are int64 and may count from the end; one that is out of
// range fails the run.

namespace omf {

struct Gather : AlongAxis {
  static constexpr const char* kName = "Gather";
  static constexpr Traits kTraits{QuantRule::kMoves,
                                  CostRule::kMemoryTraffic,
                                  AxisRule::kTransposable,
                                  {OperandRole::kData, OperandRole::kIndices}};
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis) const;
  std::optional<Gather> before_transpose(const Operands& in, const Shape& order) const;
};

struct GatherElements : AlongAxis {
  static constexpr const char* kName = "GatherElements";
  static constexpr Traits kTraits{
      QuantRule::kNever, CostRule::kMemoryTraffic, AxisRule::kMixed, {OperandRole::kData, OperandRole::kIndices}};
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

struct GatherND {
  static constexpr const char* kName = "GatherND";
  static constexpr Traits kTraits{
      QuantRule::kNever, CostRule::kMemoryTraffic, AxisRule::kFixed, {OperandRole::kData, OperandRole::kIndices}};
  int64_t batch_axes = 0;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("batch_axes", self.batch_axes);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis) const;
};

/// How a scattered update meets the element that is already there.
enum class ScatterMode : uint8_t { kReplace, kAdd, kMul, kMin, kMax, kLast = kMax };

struct ScatterElements {
  static constexpr const char* kName = "ScatterElements";
  static constexpr Traits kTraits{QuantRule::kNever,
                                  CostRule::kMemoryTraffic,
                                  AxisRule::kMixed,
                                  {OperandRole::kData, OperandRole::kIndices, OperandRole::kData}};
  int64_t axis = 0;
  ScatterMode mode = ScatterMode::kReplace;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("axis", self.axis)("mode", self.mode);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

struct ScatterND {
  static constexpr const char* kName = "ScatterND";
  static constexpr Traits kTraits{QuantRule::kNever,
                                  CostRule::kMemoryTraffic,
                                  AxisRule::kMixed,
                                  {OperandRole::kData, OperandRole::kIndices, OperandRole::kData}};
  ScatterMode mode = ScatterMode::kReplace;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("mode", self.mode);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

}  // namespace omf
