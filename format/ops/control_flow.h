#pragma once

#include <memory>

#include "format/ops/common.h"

namespace omf {

struct Program;

/// A program that an operator runs. It is pure: it reads its inputs and its own constants, and has no state. It runs on
/// the CPU. A file refers to it by its index in Model.bodies.
using Body = std::shared_ptr<const Program>;

/// Base of the operators that run bodies. Their last result is no value but the bodies' arena, so that the memory plan
/// of the outer program covers it.
struct ControlFlow {
  static constexpr Traits kTraits{QuantRule::kNever, CostRule::kProducts, AxisRule::kMixed, {OperandRole::kData}};

  std::vector<Body> bodies;

  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

/// Runs one of two bodies, and gives its outputs. Both take all operands but the condition.
struct If : ControlFlow, NoAttributes {
  static constexpr const char* kName = "If";

  enum Operand : size_t {
    kCondition,  ///< A bool scalar.
    kFirstArgument,
  };
  enum Branch : size_t { kThen, kElse, kBranchCount };

  Types infer(const Operands& in) const;
  /// Those of the costlier branch.
  int64_t multiply_accumulates(const Operands& in) const;
};

/// Runs its body until that ends the loop, or has made a number of trips.
///
///     operands          trips,        condition, carried values, arguments
///     inputs of body    this trip's index,       carried values, arguments
///     outputs of body   the next condition,      carried values, rows
///     results           the trips made,          carried values, rows of all trips
///
/// The rows of all trips have a first axis of `max_trips`, with zeros for the trips that were not made.
struct Loop : ControlFlow {
  static constexpr const char* kName = "Loop";

  enum Operand : size_t {
    kTrips,      ///< An int64 scalar.
    kCondition,  ///< A bool scalar: whether to make the first trip.
    kFirstCarried,
  };
  /// Where the carried values start among the results, and among the ports of the body.
  static constexpr size_t kFirstCarriedPort = 1;

  int64_t max_trips = 0;  ///< A run that would make more fails.
  int64_t carried = 0;    ///< How many values each trip hands to the next.

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("max_trips", self.max_trips)("carried", self.carried);
  }
  Types infer(const Operands& in) const;
  /// Those of `max_trips` trips.
  int64_t multiply_accumulates(const Operands& in) const;
};

}  // namespace omf
