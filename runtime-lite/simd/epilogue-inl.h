#pragma once

// The general epilogue, one vector of channels at a time. tile_writer-inl.h has shortcuts for the common ones.

#include <type_traits>

#include "runtime-lite/simd/math-inl.h"

namespace omf::simd {
namespace {

/// The most rows that go through an activation at once.
constexpr int kFinishRows = 48;

/// Sums waiting for their epilogue: `rows` vectors, `stride` lanes apart, of which `channels` lanes count.
template <class Sum>
struct Column {
  Sum* sums;
  int64_t rows, stride, channel, channels;
};

/// Calls `use` with a function that gives row r as `sum * scale + residual`.
template <class Sum, class Use>
HWY_INLINE void with_scaled_sums(const Column<Sum>& column, const Epilogue& epilogue, const Destination& to, Use use) {
  const Floats scale = load(epilogue.scale + column.channel);
  const auto scaled = [scale, sums = column.sums, stride = column.stride](int64_t row) {
    return hn::Mul(to_floats(load(sums + row * stride)), scale);
  };
  if (to.residual == nullptr) return use(scaled);
  const Floats weight = load(epilogue.residual_scale + column.channel);
  const int64_t stride = to.stride;
  if (epilogue.quantized_residual) {
    const uint8_t* residual = static_cast<const uint8_t*>(to.residual) + to.first + column.channel;
    const Ints zero = splat(epilogue.residual_zero);
    return use([=](int64_t row) {
      return hn::Add(scaled(row), hn::Mul(to_floats(hn::Sub(load(residual + row * stride), zero)), weight));
    });
  }
  const float* residual = static_cast<const float*>(to.residual) + to.first + column.channel;
  use([=](int64_t row) { return hn::Add(scaled(row), hn::Mul(load(residual + row * stride), weight)); });
}

template <class Sum, class Value>
HWY_INLINE void store_rows(const Column<Sum>& column, const Epilogue& epilogue, const Destination& to, Value value) {
  const Floats lowest = load(epilogue.lowest + column.channel);
  const Floats highest = load(epilogue.highest + column.channel);
  const auto write = [rows = column.rows, channels = column.channels, stride = to.stride](auto* result, auto finished) {
    if (channels >= kLanes) {
      _Pragma("GCC unroll 2") for (int64_t row = 0; row < rows; ++row) store(finished(row), result + row * stride);
    } else {
      for (int64_t row = 0; row < rows; ++row) store(finished(row), result + row * stride, channels);
    }
  };
  if (epilogue.quantized_result) {
    const Ints zero = rounding_offset(epilogue.result_zero);
    write(static_cast<uint8_t*>(to.result) + to.first + column.channel,
          [=](int64_t row) { return round_to_steps(value(row), lowest, highest, zero); });
  } else {
    write(static_cast<float*>(to.result) + to.first + column.channel,
          [=](int64_t row) { return clamp(value(row), lowest, highest); });
  }
}

template <class Sum>
HWY_NOINLINE HWY_FLATTEN void finish_linear(const Column<Sum>& column, const Epilogue& epilogue,
                                            const Destination& to) {
  with_scaled_sums(column, epilogue, to, [&](auto scaled) { store_rows(column, epilogue, to, scaled); });
}

/// Takes a column of scaled sums, which it overwrites, through the rest of an epilogue that is not linear.
inline HWY_NOINLINE HWY_FLATTEN void activate_and_store(const Column<float>& scaled, const Epilogue& epilogue,
                                                        const Destination& to) {
  float* values = scaled.sums;
  if (epilogue.slope != nullptr) {
    const Floats slope = load(epilogue.slope + scaled.channel);
    fill_array<1>(kF32, values, scaled.rows * kLanes, [=](int64_t i) { return leaky_relu(load(values + i), slope); });
  } else {
    epilogue.unary(epilogue.activation, values, values, scaled.rows * scaled.stride);
  }
  const Floats gain = load(epilogue.gain + scaled.channel);
  const Floats shift = load(epilogue.shift + scaled.channel);
  store_rows(scaled, epilogue, to, [=, stride = scaled.stride](int64_t row) {
    return hn::Add(hn::Mul(load(values + row * stride), gain), shift);
  });
}

template <class Sum>
HWY_NOINLINE HWY_FLATTEN void finish_activated(const Column<Sum>& column, const Epilogue& epilogue,
                                               const Destination& to) {
  // Rows of a few channels, such as a mask's one, lie close together, so that no activation is computed for empty
  // lanes.
  const int64_t stride = epilogue.slope != nullptr ? kLanes : HWY_MIN(column.channels, kLanes);
  HWY_ALIGN float staged[kFinishRows * kLanes];
  with_scaled_sums(column, epilogue, to, [&](auto scaled) {
    for (int64_t row = 0; row < column.rows; ++row) store(scaled(row), staged + row * stride);
  });
  activate_and_store({staged, column.rows, stride, column.channel, column.channels}, epilogue, to);
}

/// Applies the epilogue to a column of sums and stores the results.
template <class Sum>
HWY_INLINE void finish(Column<Sum> column, const Epilogue& epilogue, Destination to) {
  if (epilogue.linear) return finish_linear(column, epilogue, to);
  for (int64_t left = column.rows; left > 0; left -= kFinishRows) {
    column.rows = HWY_MIN(left, kFinishRows);
    finish_activated(column, epilogue, to);
    column.sums += column.rows * column.stride;
    to.first += column.rows * to.stride;
  }
}

}  // namespace
}  // namespace omf::simd
