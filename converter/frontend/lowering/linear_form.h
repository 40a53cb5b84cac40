#pragma once

#include <map>
#include <optional>

#include "optimizer/builder.h"

// What is known at conversion of the small integer tensors that models compute shapes and bounds with. The end of a
// slice may be unknown, and so may its start, while their difference is always 4.

namespace omf {

/// One element of a tensor, by its row-major position.
using Element = std::pair<ValueId, int64_t>;

/// constant + the sum of factor * element. Arithmetic wraps around, as the core's does.
struct LinearForm {
  int64_t constant = 0;
  std::map<Element, int64_t> factors;  ///< None is zero.

  bool is_constant() const { return factors.empty(); }
  /// This form plus `factor` times another.
  LinearForm plus(const LinearForm& other, int64_t factor = 1) const;
};

/// An element of an integer tensor, traced back through sums, products by constants, and operators that only move it.
LinearForm linear_form(const Builder& b, ValueId value, int64_t position = 0);

/// A constant with the value of `value`, if that is a short list of integers which depend on no input after all.
/// Otherwise `value` itself.
ValueId resolve_known_integers(Builder& b, ValueId value);

}  // namespace omf
