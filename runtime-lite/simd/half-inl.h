#pragma once

// FP16: conversions, and a product that rounds as FP16 arithmetic does, for CPUs that have none.

#include "runtime-lite/simd/epilogue-inl.h"

namespace omf::simd {
namespace {

constexpr hn::Rebind<uint16_t, decltype(kF32)> kHalfBits;
using HalfBits = hn::Vec<decltype(kHalfBits)>;

#if HWY_TARGET == HWY_SCALAR || OMF_NEON32

template <class ToTag, class FromTag, class Convert>
HWY_INLINE hn::Vec<ToTag> convert_lanes(ToTag to_tag, FromTag from_tag, hn::Vec<FromTag> values, Convert convert) {
  hn::TFromD<FromTag> from[kLanes];
  hn::TFromD<ToTag> to[kLanes];
  hn::StoreU(values, from_tag, from);
  for (int lane = 0; lane < kLanes; ++lane) to[lane] = convert(from[lane]);
  return hn::LoadU(to_tag, to);
}
inline HalfBits narrowed(Floats values) { return convert_lanes(kHalfBits, kF32, values, float_to_half); }
inline Floats widened(HalfBits bits) { return convert_lanes(kF32, kHalfBits, bits, half_to_float); }

#else

constexpr hn::Rebind<hwy::float16_t, decltype(kF32)> kHalfFloats;
HWY_INLINE HalfBits narrowed(Floats values) { return hn::BitCast(kHalfBits, hn::DemoteTo(kHalfFloats, values)); }
HWY_INLINE Floats widened(HalfBits bits) { return hn::PromoteTo(kF32, hn::Vec<decltype(kHalfFloats)>{bits.raw}); }

#endif

inline void round_to_half(float* values, int64_t count) {
  fill_array<1>(kF32, values, count, [=](int64_t i) { return widened(narrowed(load(values + i))); });
}

inline void to_halves(const float* in, uint16_t* out, int64_t count) {
  fill_array<OMF_NEON ? 8 : 1>(kHalfBits, out, count, [=](int64_t i) { return narrowed(load(in + i)); });
}

/// a * b + c, rounded once to FP16. All three must be FP16 values.
HWY_INLINE Floats multiply_add_halves(Floats a, Floats b, Floats c) {
  const Floats product = hn::Mul(a, b);  // Exact, since it has 22 bits.
  const Floats sum = hn::Add(product, c);
  // What that addition lost, by Knuth's two-sum.
  const Floats from_c = hn::Sub(sum, product);
  const Floats lost = hn::Add(hn::Sub(product, hn::Sub(sum, from_c)), hn::Sub(c, from_c));
  // An inexact sum may have landed on a tie of FP16. The odd one of the two floats around the true sum never does.
  const Ints bits = hn::BitCast(kI32, sum);
  const Ints truncated = hn::Add(bits, hn::BroadcastSignBit(hn::BitCast(kI32, hn::Xor(sum, lost))));
  const Floats odd = hn::BitCast(kF32, hn::Or(truncated, splat(1)));
  return widened(narrowed(hn::IfThenElse(hn::Gt(hn::Abs(lost), splat(0.0F)), odd, sum)));
}

/// Gives the bits that Routines::multiply_halves gives on a CPU that has it.
///
/// Requires  Packing::kHalf.
inline void imitate_halves(const Matrix& a, const Panel& panel, const int32_t* bias, const Epilogue& epilogue,
                           const Destination& destination) {
  constexpr int64_t kRows = 16;  // Each step waits long for the one before, so many rows are under way at once.
  const int64_t width = int64_t{panel.vectors} * kLanes;
  Destination to = destination;
  for (int64_t first_row = 0; first_row < a.rows; first_row += kRows, to.first += kRows * to.stride) {
    const int64_t rows = HWY_MIN(kRows, a.rows - first_row);
    for (int64_t lane = 0; lane < panel.channels; lane += kLanes) {
      const int64_t channel = panel.first_channel + lane;
      const uint16_t* weights = reinterpret_cast<const uint16_t*>(panel.weights) + lane;
      HWY_ALIGN float sums[kRows * kLanes];
      Floats partial[kRows];
      for (int64_t r = 0; r < rows; ++r) store(load(reinterpret_cast<const float*>(bias) + channel), sums + r * kLanes);
      for (int64_t first = 0; first < panel.steps; first += kHalfRun) {
        for (int64_t r = 0; r < rows; ++r) partial[r] = splat(0.0F);
        for (int64_t step = first; step < HWY_MIN(first + kHalfRun, panel.steps); ++step) {
          const Floats weight = widened(hn::LoadU(kHalfBits, weights + step * width));
          const uint8_t* input = a.data + first_row * a.row_bytes + step * sizeof(uint16_t);
          for (int64_t r = 0; r < rows; ++r, input += a.row_bytes) {
            const Floats value = widened(hn::Set(kHalfBits, load_unaligned<uint16_t>(input)));
            partial[r] = multiply_add_halves(value, weight, partial[r]);
          }
        }
        for (int64_t r = 0; r < rows; ++r) store(hn::Add(load(sums + r * kLanes), partial[r]), sums + r * kLanes);
      }
      finish(Column<float>{sums, rows, kLanes, channel, panel.channels - lane}, epilogue, to);
    }
  }
}

}  // namespace
}  // namespace omf::simd
