#pragma once

// What the entries of a depthwise convolution's planes hold; see DepthwisePlanes. An `Entries` type has
//
//     Scalar, Input   the types of a sum and of an element of the image
//     kRows           rows per entry, each of which takes kValueBytes
//     kSums           how many vectors of sums one register of entries feeds
//     Pixel<V>        V vectors of channels on their way from the image into a plane: read(), then write()
//     accumulate()    adds a register of entries times a register of weights to the sums

#include "runtime-lite/simd/vector-inl.h"

namespace omf::simd {
namespace {

/// What the types with 32-bit entries share.
template <class Lanes, class Element, int kRowsPerEntry>
struct LaneEntries {
  using Scalar = typename Lanes::Scalar;
  using Register = typename Lanes::Vector;
  using Input = Element;
  static constexpr int kRows = kRowsPerEntry, kValueBytes = 4 / kRows, kSums = 1, kLeastVectors = OMF_NEON ? 2 : 1;
  static constexpr int32_t kInputOffset = 0;

  static HWY_INLINE void accumulate(Register* sums, Register entries, Register weights) {
    sums->raw = in_order(Lanes::accumulate(*sums, entries, weights).raw);
  }
};

struct FloatEntries : LaneEntries<FloatLanes, float, 1> {
  template <int kVectors>
  struct Pixel {
    HWY_INLINE void read(const float* const* rows) {
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) values[v] = load(rows[0] + ptrdiff_t{v} * kLanes);
    }
    HWY_INLINE void write(float* to) const {
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) store(values[v], to + ptrdiff_t{v} * kLanes);
    }
    Floats values[kVectors];
  };
};

#if (OMF_AVX512 && defined(__AVX512VNNI__)) || (OMF_NEON && defined(__ARM_FEATURE_DOTPROD))

/// Four bytes, for an exact dot product: one instruction covers a whole column of a 3x3 window.
struct IntegerEntries : LaneEntries<QuadLanes, uint8_t, 4> {
  static constexpr int32_t kInputOffset = kSignedInput ? kSignedOffset : 0;

  template <int kVectors>
  struct Pixel {
    using Tag = hn::CappedTag<uint8_t, size_t{kVectors} * kLanes>;
    HWY_INLINE void read(const uint8_t* const* rows) {
      OMF_UNROLL for (int r = 0; r < kRows; ++r) {
        levels[r] = hn::Xor(hn::LoadU(Tag(), rows[r]), hn::Set(Tag(), kInputOffset));
      }
    }
    HWY_INLINE void write(int32_t* to) const {
      hn::StoreInterleaved4(levels[0], levels[1], levels[2], levels[3], Tag(), reinterpret_cast<uint8_t*>(to));
    }
    hn::Vec<Tag> levels[kRows];
  };
};

#elif OMF_NEON

/// One int16, for SMLAL: without a dot product, nothing is gained by putting rows together.
struct IntegerEntries : LaneEntries<PairLanes, uint8_t, 1> {
  static constexpr int kValueBytes = 2, kSums = 2;

  template <int kVectors>
  struct Pixel {
    HWY_INLINE void read(const uint8_t* const* rows) {
      const uint8x16_t levels = vld1q_u8(rows[0]);
      halves[0] = vmovl_u8(vget_low_u8(levels));
      halves[1] = vmovl_high_u8(levels);
    }
    HWY_INLINE void write(int32_t* to) const {
      OMF_UNROLL for (int h = 0; h < kVectors / 2; ++h) {
        vst1q_s32(to + ptrdiff_t{h} * kLanes, vreinterpretq_s32_u16(halves[h]));
      }
    }
    uint16x8_t halves[2];
  };

  static HWY_INLINE void accumulate(Ints* sums, Ints entries, Ints weights) {
    const int16x8_t a = vreinterpretq_s16_s32(entries.raw);
    const int16x8_t w = vreinterpretq_s16_s32(weights.raw);
    sums[0].raw = in_order(vmlal_s16(sums[0].raw, vget_low_s16(a), vget_low_s16(w)));
    sums[1].raw = in_order(vmlal_high_s16(sums[1].raw, a, w));
  }
};

#else

/// Two int16, whose products cannot saturate.
struct IntegerEntries : LaneEntries<PairLanes, uint8_t, 2> {
  template <int kVectors>
  struct Pixel {
    HWY_INLINE void read(const uint8_t* const* rows) {
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
        const ptrdiff_t lane = ptrdiff_t{v} * kLanes;
        pairs[v] = hn::Or(load(rows[0] + lane), hn::ShiftLeft<16>(load(rows[1] + lane)));
      }
    }
    HWY_INLINE void write(int32_t* to) const {
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) hn::Store(pairs[v], kI32, to + ptrdiff_t{v} * kLanes);
    }
    Ints pairs[kVectors];
  };
};

#endif

}  // namespace
}  // namespace omf::simd
