#pragma once

#include <vector>

#include "converter/frontend/lowering/import_builder.h"

// Windows as explicit copies ("im2col"), for what the core's spatial operators cannot do: kernels that are computed at
// run time, a third spatial axis, and the positions of maxima. Tensors here have their channels on axis 1.

namespace omf {

/// Which element of an axis each tap of a window reads, at each of the window's positions.
struct TapTable {
  int64_t taps, positions;
  Shape sources;  ///< [taps][positions]. The axis's length stands for padding.
};

/// `window` has explicit padding.
TapTable tap_table(const Window& window, int64_t length, bool transposed = false);
/// One for each axis of `lengths`.
std::vector<TapTable> tap_tables(const std::vector<Window>& windows, const Shape& lengths, bool transposed = false);
/// `leading`, followed by the number of positions of each table.
Shape with_positions(Shape leading, const std::vector<TapTable>& tables);

/// Replaces an axis by two, [taps, positions]. Padding reads as `fill`.
ValueId gather_taps(Builder& b, ValueId x, int64_t axis, const TapTable& table, float fill);
/// From [N, C, ...] to [N, C, all taps, all positions].
ValueId extract_patches(Builder& b, ValueId x, const std::vector<TapTable>& tables, float fill);
/// The reverse, to [N, C, lengths...]. Where patches overlap, they are summed.
ValueId sum_patches(Builder& b, ValueId patches, const std::vector<TapTable>& tables, const Shape& lengths);

/// Patches times weights [O, C / groups, ...], plus an optional bias, as [N, O, all positions].
ValueId convolve_patches(ImportBuilder& b, ValueId patches, ValueId weights, ValueId bias, int64_t groups);

/// For each window, where its first maximum lies in the flattened `x`. With `column_major`, the first of the spatial
/// axes counts fastest.
ValueId positions_of_maxima(Builder& b, ValueId x, const std::vector<TapTable>& tables, bool column_major);

}  // namespace omf
