#pragma once

// What every operator says about itself, so that passes can ask it and need no lists of operators. Nothing here has a
// default: an operator that leaves a question open does not compile.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace omf {

/// Which encodings an operator's kernel reads and writes.
enum class QuantRule {
  kNever,  ///< Plain tensors only.
  kMoves,  ///< It only selects and rearranges elements of operand 0, so the result shares its encoding.
  kAny,    ///< It computes in float, on plain or quantized operands and results in any mix.
  kLayer,  ///< It multiplies by constant weights: in integers when its input is quantized.
};

enum class OperandRole : uint8_t {
  kData,            ///< Values that flow through the network.
  kIndices,         ///< Integers that say where in the data to read or write.
  kParameter,       ///< A small operand with a layout of its own, such as the value to pad with.
  kPackedConstant,  ///< A constant that the kernel rearranges at load. A run never reads the original.
};

/// What an operator's time goes into.
enum class CostRule : uint8_t {
  kMemoryTraffic,  ///< Reading its operands and writing its results.
  kProducts,       ///< Multiply-accumulates too, which its `multiply_accumulates(in)` counts.
};

/// How the axes of the result follow from those of the operands.
enum class AxisRule : uint8_t {
  /// Every element is computed alone, with NumPy's broadcasting, in any order of axes.
  kElementwise,
  /// Some axes pass through, as its `source_axis()` says. Its `before_transpose()` adapts it to another order of axes.
  kTransposable,
  /// Some axes pass through, as its `source_axis()` says, but it needs them in one order.
  kFixed,
  /// No axis passes through.
  kMixed,
};

/// What becomes of the values of the data.
enum class ValueRule : uint8_t {
  kCopied,       ///< Every element of the result is one of an operand.
  kHomogeneous,  ///< Scaling the data by s > 0 scales the result by s.
  kComputed,     ///< Neither.
};

/// How exactly an operator needs one of its operands.
enum class PrecisionNeed : uint8_t {
  /// The operator is about linear in it, so that rounding it to 8 bits costs no more than it costs a layer.
  kEightBits,
  /// The three digits of FP16 will do.
  kHalf,
  /// The result explodes near zero, as that of a logarithm does, so tiny values must not be flushed to it.
  kTinyValues,
  /// It is a position, an angle or a count, whose error matters however large the value is.
  kAllDigits,
};

/// The answers that do not depend on an operator's attributes.
class Traits {
 public:
  /// The last role also holds for all later operands.
  constexpr Traits(QuantRule quant_rule, CostRule cost_rule, AxisRule axis_rule,
                   std::initializer_list<OperandRole> roles)
      : quant(quant_rule), cost(cost_rule), axes(axis_rule) {
    for (const OperandRole role : roles) roles_[role_count_++] = role;
  }

  constexpr OperandRole role(size_t operand) const { return roles_[std::min(operand, role_count_ - 1)]; }

  QuantRule quant;
  CostRule cost;
  AxisRule axes;

 private:
  std::array<OperandRole, 8> roles_{};
  size_t role_count_ = 0;
};

}  // namespace omf
