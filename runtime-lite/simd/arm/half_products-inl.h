#pragma once

// The inner loop of the matrix product in FP16, for ARMv8.2.

#include <utility>

#include "runtime-lite/simd/vector-inl.h"

namespace omf::simd {
namespace {

/// FMLA by lane on eight halves: twice the products of the float instruction. It is a `Products`, as multiply-inl.h
/// describes it.
///
/// Requires  Packing::kHalf, and a CPU with FP16 arithmetic.
/// Reads     one step and 8 bytes past the end of the panel.
/// Ensures   the sums that kHalfRun describes, which are those of naive::half_product in the tests.
struct HalfProducts {
  using Scalar = float;
  /// A tile has its FP32 sums and its FP16 sums in registers at once.
  static constexpr int tile_rows(int vectors) { return vectors <= 2 ? 6 : 4; }

  template <int kRows, int kVectors>
  static HWY_INLINE void add(const Matrix& a, const Panel& panel, Floats (&sums)[kRows][kVectors]) {
    constexpr int kRegisters = (kVectors + 1) / 2;
    const auto* packed = reinterpret_cast<const uint16_t*>(panel.weights);
    const uint8_t* next = a.data;
    uint16x8_t partial[kRows][kRegisters], inputs[kRows], weights[kRegisters];
    const auto load_weights = [&](int h) OMF_INLINE { weights[h] = in_order(vld1q_u16(packed + h * kHalfLanes)); };
    const auto step = [&](auto lane) OMF_INLINE {
      packed += ptrdiff_t{kVectors} * kLanes;
      OMF_UNROLL for (int h = 0; h < kRegisters; ++h) {
        OMF_UNROLL for (int r = 0; r < kRows; ++r) multiply_add<lane>(partial[r][h], weights[h], inputs[r]);
        load_weights(h);
      }
    };

    OMF_UNROLL for (int h = 0; h < kRegisters; ++h) load_weights(h);
    for (int64_t steps = panel.steps; steps > 0; steps -= kHalfRun) {
      each_vector<kRows, kRegisters>([&](int r, int h) OMF_INLINE { partial[r][h] = vdupq_n_u16(0); });
      int64_t left = HWY_MIN(steps, kHalfRun);
      for (; left >= kHalfLanes; left -= kHalfLanes, next += sizeof(uint16x8_t)) {
        OMF_UNROLL for (int r = 0; r < kRows; ++r) {
          inputs[r] = in_order(vreinterpretq_u16_u8(vld1q_u8(next + r * a.row_bytes)));
        }
        each_lane(step, std::make_integer_sequence<int, kHalfLanes>());
      }
      for (; left > 0; --left, next += sizeof(uint16_t)) {
        OMF_UNROLL for (int r = 0; r < kRows; ++r) {
          inputs[r] = in_order(vdupq_n_u16(load_unaligned<uint16_t>(next + r * a.row_bytes)));
        }
        step(std::integral_constant<int, 0>());
      }
      OMF_UNROLL for (int r = 0; r < kRows; ++r) add_widened(partial[r], sums[r]);
    }
  }

 private:
  static constexpr ptrdiff_t kHalfLanes = 8;

  template <class Step, int... kLane>
  static HWY_INLINE void each_lane(Step step, std::integer_sequence<int, kLane...> /*lanes*/) {
    (step(std::integral_constant<int, kLane>()), ...);
  }

  template <int kLane>
  static HWY_INLINE void multiply_add(uint16x8_t& sums, uint16x8_t weights, uint16x8_t inputs) {
    asm volatile("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sums) : "w"(weights), "x"(inputs), "i"(kLane));
  }

  template <int kVectors>
  static HWY_INLINE void add_widened(const uint16x8_t* partial, Floats (&sums)[kVectors]) {
    Floats wide[kVectors];
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
      const float16x8_t halves = vreinterpretq_f16_u16(partial[v / 2]);
      wide[v].raw = in_order(v % 2 == 0 ? vcvt_f32_f16(vget_low_f16(halves)) : vcvt_high_f32_f16(halves));
    }
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = hn::Add(sums[v], wide[v]);
  }
};

}  // namespace
}  // namespace omf::simd
