#pragma once

#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/lowering/term.h"

// Operations that make, or work along, an axis whose length depends on the data; see optimizer/row_counts.h.

namespace omf {

/// The valid length of an axis, counted or not, as an int64 scalar.
Term valid_length(ImportBuilder& b, ValueId x, int64_t axis);
/// `x` at its capacity, with `fill` in its spare elements.
ValueId fill_spare(ImportBuilder& b, ValueId x, ValueId fill);
ValueId fill_spare_with(ImportBuilder& b, ValueId x, float fill);
/// The most that an element of an integer tensor can be, if it follows from constants and counts.
std::optional<int64_t> largest_value(const ImportBuilder& b, ValueId value, int64_t position = 0);

/// The row-major positions of the elements that are not zero, in order, on a counted axis.
ValueId nonzero_positions(ImportBuilder& b, ValueId x);

/// x[start:end] along an axis, as in Python. Both are int64 scalars that may be computed at run time.
///
/// Where their difference is known, the result has that fixed length, and a run that reaches past the end fails.
ValueId slice_between(ImportBuilder& b, ValueId x, int64_t axis, Term start, Term end);
/// x[start:end:step] likewise, which always has a counted axis.
ValueId slice_in_steps(ImportBuilder& b, ValueId x, int64_t axis, Term start, Term end, int64_t step);
/// Joins the valid elements of two tensors along an axis, which may be counted in either.
ValueId concat_valid(ImportBuilder& b, ValueId first, ValueId second, int64_t axis);
/// The elements of `x`, which no other axis may count, cut or padded along an axis to a capacity. They are not counted.
ValueId with_capacity(ImportBuilder& b, ValueId x, int64_t axis, int64_t capacity);
/// The axis on which two shapes differ, if there is just one.
std::optional<int64_t> differing_axis(const Shape& first, const Shape& second);

/// `x` at its capacity and not counted, with its valid elements at the start, one after the other in row-major order.
ValueId pack_valid(ImportBuilder& b, ValueId x);
/// Reshapes the valid elements of a counted tensor. `largest` is the shape at full capacity, in which `axis` is
/// counted.
ValueId reshape_valid(ImportBuilder& b, ValueId x, const Shape& largest, int64_t axis);

struct UniqueResults {
  ValueId values, first_positions, occurrences;  ///< One for each distinct value, on a counted axis.
  ValueId inverse;                               ///< For each element, the index of its value.
};

/// The distinct slices of `x` along an axis: in lexicographic order, or else in that in which they first occur.
UniqueResults lower_unique(ImportBuilder& b, ValueId x, int64_t axis, bool ascending);

}  // namespace omf
