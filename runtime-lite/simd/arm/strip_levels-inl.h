#pragma once

// How 64-bit Arm turns the levels of packed weights into floats.

#include "format/packed_layout.h"
#include "runtime-lite/simd/vector-inl.h"

namespace omf::simd {
namespace {

/// A `LevelReader`, as grouped-inl.h describes it, for a whole strip at once. TBX puts each level into the lowest byte
/// of the float 2^23, which then is 2^23 + level. That saves widening it twice, and a conversion that is slow on Arm.
///
/// Requires  a first channel that starts a strip.
/// Ensures   the very values of the shared reader.
class StripReader {
 public:
  static constexpr int kVectors = PackedLayout::kStripRows / kLanes;

  HWY_INLINE explicit StripReader(const uint8_t* zero_points) {
    constexpr int32_t kKeepUpperBytes = ~0xFF;  // TBX leaves a byte whose index is out of range.
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
      picks_[v] = vreinterpretq_u8_s32(hn::Iota(kI32, kKeepUpperBytes + v * kLanes).raw);
      latest_[v] = vreinterpretq_u8_f32(vdupq_n_f32(0x1p23F));
      zeros_[v] = place(read(zero_points), v);
    }
  }

  static HWY_INLINE uint8x16_t read(const uint8_t* bytes) { return vld1q_u8(bytes); }
  static HWY_INLINE uint8x16_t low_halves(uint8x16_t pairs) { return vandq_u8(pairs, vdupq_n_u8(0x0F)); }
  static HWY_INLINE uint8x16_t high_halves(uint8x16_t pairs) { return vshrq_n_u8(pairs, 4); }

  HWY_INLINE void centre(uint8x16_t levels, Floats (&centred)[kVectors]) {
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) centred[v].raw = in_order(place(levels, v));
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) centred[v].raw = in_order(vsubq_f32(centred[v].raw, zeros_[v]));
  }

 private:
  /// TBX works in place. Its last result has the right upper bytes, so to reuse that saves a copy.
  HWY_INLINE float32x4_t place(uint8x16_t levels, int v) {
    asm("tbx %0.16b, {%1.16b}, %2.16b" : "+w"(latest_[v]) : "w"(levels), "w"(picks_[v]));
    return vreinterpretq_f32_u8(latest_[v]);
  }

  uint8x16_t picks_[kVectors], latest_[kVectors];
  float32x4_t zeros_[kVectors];
};

}  // namespace
}  // namespace omf::simd
