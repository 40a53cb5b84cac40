#pragma once

// Transposes a matrix of 32-bit elements, as a change between NCHW and NHWC does.

#include "runtime-lite/simd/vector-inl.h"

namespace omf::simd {
namespace {

/// Transposes a square of kTransposeBlock elements a side. Strides count elements.
HWY_INLINE void transpose_block(const uint32_t* from, int64_t from_stride, uint32_t* to, int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t row = 0; row < kTransposeBlock; ++row) {
    for (int64_t col = 0; col < kTransposeBlock; ++col) to[row * to_stride + col] = from[col * from_stride + row];
  }
#else
  constexpr hn::FixedTag<uint32_t, kTransposeBlock> kRow;
  const auto a = hn::LoadU(kRow, from);
  const auto b = hn::LoadU(kRow, from + from_stride);
  const auto c = hn::LoadU(kRow, from + 2 * from_stride);
  const auto d = hn::LoadU(kRow, from + 3 * from_stride);
  const auto ac_low = hn::InterleaveLower(kRow, a, c);
  const auto bd_low = hn::InterleaveLower(kRow, b, d);
  const auto ac_high = hn::InterleaveUpper(kRow, a, c);
  const auto bd_high = hn::InterleaveUpper(kRow, b, d);
  hn::StoreU(hn::InterleaveLower(kRow, ac_low, bd_low), kRow, to);
  hn::StoreU(hn::InterleaveUpper(kRow, ac_low, bd_low), kRow, to + to_stride);
  hn::StoreU(hn::InterleaveLower(kRow, ac_high, bd_high), kRow, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(kRow, ac_high, bd_high), kRow, to + 3 * to_stride);
#endif
}

/// Calls visit(first) for blocks that cover [begin, end). The last one is moved back, so that it ends at `end` too.
template <class Visit>
HWY_INLINE void for_each_transpose_block(int64_t begin, int64_t end, Visit visit) {
  for (int64_t first = begin; first < end; first += kTransposeBlock) visit(HWY_MIN(first, end - kTransposeBlock));
}

inline void transpose32(const uint32_t* from, int64_t rows, int64_t cols, uint32_t* to) {
  // A tile is a cache line long in one direction. The short side is walked within it, so that the array whose rows
  // are short is touched only once.
  constexpr int64_t kLine = 16;
  const auto block = [=](int64_t row, int64_t col) {
    transpose_block(from + col * rows + row, rows, to + row * cols + col, cols);
  };
  if (rows < cols) {
    for (int64_t first = 0; first < cols; first += kLine) {
      for_each_transpose_block(0, rows, [=](int64_t row) {
        for_each_transpose_block(first, HWY_MIN(cols, first + kLine), [=](int64_t col) { block(row, col); });
      });
    }
    return;
  }
  for (int64_t first = 0; first < rows; first += kLine) {
    for_each_transpose_block(0, cols, [=](int64_t col) {
      for_each_transpose_block(first, HWY_MIN(rows, first + kLine), [=](int64_t row) { block(row, col); });
    });
  }
}

}  // namespace
}  // namespace omf::simd
