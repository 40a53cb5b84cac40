#include "converter/frontend/lowering/pools.h"

namespace omf {
namespace {

/// The core's pools never count their padding, so zeros that are to count have to be in the tensor.
ValueId move_padding_into_tensor(Builder& b, ValueId x, Window& rows, Window& cols) {
  if (!rows.padded() && !cols.padded()) return x;
  const Pad pad{.before = {0, rows.pad_before, cols.pad_before, 0}, .after = {0, rows.pad_after, cols.pad_after, 0}};
  rows.pad_before = rows.pad_after = cols.pad_before = cols.pad_after = 0;
  return b.add(pad, {x, b.scalar(0)});
}

bool covers_axis(const Window& window, int64_t length) {
  return !window.padded() && window.size == length && window.span() == length;
}

Op pool_operator(PoolKind kind, const Pool2d& pool, const Shape& input) {
  const bool is_max = kind == PoolKind::kMax;
  if (covers_axis(pool.rows, input[1]) && covers_axis(pool.cols, input[2])) {
    return Reduce{.kind = is_max ? ReduceKind::kMax : ReduceKind::kMean, .axes = {.first = 1, .count = 2}};
  }
  if (is_max) return MaxPool2d{pool};
  return AveragePool2d{pool};
}

}  // namespace

ValueId lower_pool(Builder& b, ValueId input, const PoolArguments& arguments) {
  ValueId x = b.cast(input, DType::kFloat32);
  const Windows windows = with_explicit_padding(arguments.windows, b.shape(x));
  Pool2d pool;
  pool.rows = windows.rows;
  pool.cols = windows.cols;
  // These extra cells never count, even where the model's own padding does.
  const int64_t extra_rows = arguments.keeps_partial_window ? ceiling_padding(pool.rows, b.shape(x)[1]) : 0;
  const int64_t extra_cols = arguments.keeps_partial_window ? ceiling_padding(pool.cols, b.shape(x)[2]) : 0;
  if (arguments.kind == PoolKind::kAverageWithPadding) x = move_padding_into_tensor(b, x, pool.rows, pool.cols);
  pool.rows.pad_after += extra_rows;
  pool.cols.pad_after += extra_cols;
  return b.cast(b.add(pool_operator(arguments.kind, pool, b.shape(x)), {x}), b.type(input).dtype);
}

}  // namespace omf
