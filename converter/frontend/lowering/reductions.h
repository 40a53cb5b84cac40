#pragma once

#include <functional>

#include "optimizer/builder.h"

namespace omf {

/// `x` as float32 or int64, the two types that the core's reductions take.
ValueId widen(Builder& b, ValueId x);
/// Runs `lower` on widen(x), and casts its result back to the type of `x`.
ValueId widened(Builder& b, ValueId x, const std::function<ValueId(ValueId)>& lower);

// These reduce any axes, and keep them with length 1. The last two need floats.

ValueId lower_reduce(Builder& b, ReduceKind kind, ValueId x, Shape axes);
ValueId sum_of_squares(Builder& b, ValueId x, const Shape& axes);
ValueId sum_of_magnitudes(Builder& b, ValueId x, const Shape& axes);
ValueId euclidean_length(Builder& b, ValueId x, const Shape& axes);
ValueId log_sum_exp(Builder& b, ValueId x, const Shape& axes);

}  // namespace omf
