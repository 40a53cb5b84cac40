#pragma once

// The inner loops of the matrix product on 64-bit Arm. Each is a `Products`, as multiply-inl.h describes it, and gives
// the same sums as naive::layer in the tests.
//
// The multiply-adds are spelled out in assembly, since GCC 12 surrounds their intrinsics with broadcasts and copies.

#include <type_traits>

#include "runtime-lite/simd/vector-inl.h"

namespace omf::simd {
namespace {

/// Sixteen sums leave room for a vector of each row, and for the weights of two steps.
constexpr int arm_tile_rows(int vectors) { return vectors <= 2 ? 8 : 4; }

/// Multiplies by one lane of a vector of each row, so that one load of a row serves four steps: FMLA or SDOT by lane.
///
/// Requires  Packing::kFloat; or Packing::kQuads, with rows of int8.
/// Reads     up to 12 bytes past the end of each row, and one step past the end of the panel.
template <class Lanes>
struct ProductsByLane {
  using Scalar = typename Lanes::Scalar;
  using Vector = typename Lanes::Vector;
  static constexpr int tile_rows(int vectors) { return arm_tile_rows(vectors); }

  template <int kRows, int kVectors>
  static HWY_INLINE void add(const Matrix& a, const Panel& panel, Vector (&sums)[kRows][kVectors]) {
    const auto* packed = reinterpret_cast<const Scalar*>(panel.weights);
    const uint8_t* next = a.data;
    Vector inputs[kRows], weights[kVectors];
    const auto load_inputs = [&]() OMF_INLINE {
      OMF_UNROLL for (int r = 0; r < kRows; ++r) {
        inputs[r].raw = in_order(load(reinterpret_cast<const Scalar*>(next + r * a.row_bytes)).raw);
      }
      next += sizeof(Vector);
    };
    // Each vector of weights is replaced by the next step's as soon as it has been used, long before that is needed.
    const auto step = [&](auto lane) OMF_INLINE {
      packed += ptrdiff_t{kVectors} * kLanes;
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
        OMF_UNROLL for (int r = 0; r < kRows; ++r) {
          sums[r][v].raw = in_order(multiply_add<lane>(sums[r][v].raw, weights[v].raw, inputs[r].raw));
        }
        weights[v].raw = in_order(load(packed + ptrdiff_t{v} * kLanes).raw);
      }
    };

    OMF_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(packed + ptrdiff_t{v} * kLanes);
    for (int64_t left = panel.steps / 4; left > 0; --left) {
      load_inputs();
      step(std::integral_constant<int, 0>());
      step(std::integral_constant<int, 1>());
      step(std::integral_constant<int, 2>());
      step(std::integral_constant<int, 3>());
    }
    const int64_t rest = panel.steps % 4;
    if (rest == 0) return;
    load_inputs();
    step(std::integral_constant<int, 0>());
    if (rest == 1) return;
    step(std::integral_constant<int, 1>());
    if (rest == 2) return;
    step(std::integral_constant<int, 2>());
  }

 private:
  template <int kLane>
  static HWY_INLINE float32x4_t multiply_add(float32x4_t sums, float32x4_t weights, float32x4_t inputs) {
    asm("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sums) : "w"(weights), "w"(inputs), "i"(kLane));
    return sums;
  }
#if defined(__ARM_FEATURE_DOTPROD)
  template <int kLane>
  static HWY_INLINE int32x4_t multiply_add(int32x4_t sums, int32x4_t weights, int32x4_t inputs) {
    asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums) : "w"(weights), "w"(inputs), "i"(kLane));
    return sums;
  }
#endif
};

#if defined(__ARM_FEATURE_MATMUL_INT8)

/// USMMLA multiplies two rows by two channels over eight bytes: twice the work of a dot product, and on uint8 rows.
///
/// Requires  Packing::kOctets.
/// Reads     up to 15 bytes past the end of each row.
struct MatrixProducts {
  using Scalar = int32_t;
  static constexpr int tile_rows(int vectors) { return arm_tile_rows(vectors); }

  template <int kRows, int kVectors>
  static HWY_INLINE void add(const Matrix& a, const Panel& panel, Ints (&sums)[kRows][kVectors]) {
    constexpr int kRowPairs = (kRows + 1) / 2;
    constexpr int kChannelPairs = 2 * kVectors;
    const auto second_row = [](int pair) { return HWY_MIN(2 * pair + 1, kRows - 1); };

    // A block holds the sums of two channels for one row, and then for the other.
    int32x4_t blocks[kRowPairs][kChannelPairs];
    each_vector<kRowPairs, kVectors>([&](int p, int v) OMF_INLINE {
      blocks[p][2 * v] = low_halves(sums[2 * p][v].raw, sums[second_row(p)][v].raw);
      blocks[p][2 * v + 1] = high_halves(sums[2 * p][v].raw, sums[second_row(p)][v].raw);
    });

    const auto* packed = reinterpret_cast<const int8_t*>(panel.weights);
    const uint8_t* next = a.data;
    int32x4_t inputs[kRows];
    const auto load_inputs = [&]() OMF_INLINE {
      OMF_UNROLL for (int r = 0; r < kRows; ++r) inputs[r] = vreinterpretq_s32_u8(vld1q_u8(next + r * a.row_bytes));
      next += sizeof(Ints);
    };
    const auto step = [&](auto halves) OMF_INLINE {
      uint8x16_t pairs[kRowPairs];
      OMF_UNROLL for (int p = 0; p < kRowPairs; ++p) {
        pairs[p] = vreinterpretq_u8_s32(halves(inputs[2 * p], inputs[second_row(p)]));
      }
      OMF_UNROLL for (int c = 0; c < kChannelPairs; ++c, packed += sizeof(Ints)) {
        const int8x16_t weights = vld1q_s8(packed);
        OMF_UNROLL for (int p = 0; p < kRowPairs; ++p) { multiply_add(blocks[p][c], pairs[p], weights); }
      }
    };
    for (int64_t left = panel.steps / 2; left > 0; --left) {
      load_inputs();
      step(low_halves);
      step(high_halves);
    }
    if (panel.steps % 2 != 0) {
      load_inputs();
      step(low_halves);
    }

    each_vector<kRows, kVectors>([&](int r, int v) OMF_INLINE {
      const int32x4_t first = blocks[r / 2][2 * v];
      const int32x4_t second = blocks[r / 2][2 * v + 1];
      sums[r][v].raw = r % 2 == 0 ? low_halves(first, second) : high_halves(first, second);
    });
  }

 private:
  static HWY_INLINE void multiply_add(int32x4_t& block, uint8x16_t rows, int8x16_t weights) {
    asm("usmmla %0.4s, %1.16b, %2.16b" : "+w"(block) : "w"(rows), "w"(weights));
  }
  static HWY_INLINE int32x4_t low_halves(int32x4_t a, int32x4_t b) {
    return vreinterpretq_s32_s64(vzip1q_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b)));
  }
  static HWY_INLINE int32x4_t high_halves(int32x4_t a, int32x4_t b) {
    return vreinterpretq_s32_s64(vzip2q_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b)));
  }
};

#endif

/// For cores with no dot product. SMULL and SMLAL2 gather two products in each 16-bit lane, and SADALP adds
/// neighbouring lanes to the sums: three instructions for sixteen products. Each channel's lane meets one pair of bytes
/// from either half of a row's vector, so the pairs are shuffled three times, until every lane has met them all.
///
/// Requires  Packing::kShuffled, with rows of int8. No two weights that share a 16-bit lane are both -128, for then it
///           could overflow.
/// Reads     up to 15 bytes past the end of each row, and three vectors past the end of the panel.
struct WideningProducts {
  using Scalar = int32_t;
  static constexpr int tile_rows(int vectors) { return vectors == 1 ? 6 : 4; }

  template <int kRows, int kVectors>
  static HWY_INLINE void add(const Matrix& a, const Panel& panel, Ints (&sums)[kRows][kVectors]) {
    const auto* packed = reinterpret_cast<const int8_t*>(panel.weights);
    // As many products are under way at once as hide their latency and still fit the registers.
    constexpr int kTogether = kVectors == 4 ? 2 : kVectors;
    int8x16_t weights[kTogether];
    const auto load_weights = [&]() OMF_INLINE {
      OMF_UNROLL for (int v = 0; v < kTogether; ++v, packed += sizeof(Ints)) weights[v] = in_order(vld1q_s8(packed));
    };
    const auto add_vector = [&](const uint8_t* rows, auto both_halves) OMF_INLINE {
      int8x16_t inputs[kRows];
      OMF_UNROLL for (int r = 0; r < kRows; ++r) {
        inputs[r] = in_order(vreinterpretq_s8_u8(vld1q_u8(rows + r * a.row_bytes)));
      }
      each_vector<4, kVectors / kTogether>([&](int turn, int part) OMF_INLINE {
        int16x8_t products[kTogether][kRows];
        each_vector<kTogether, kRows>([&](int v, int r)
                                          OMF_INLINE { multiply_low(products[v][r], inputs[r], weights[v]); });
        each_vector<both_halves ? kTogether : 0, kRows>(
            [&](int v, int r) OMF_INLINE { multiply_add_high(products[v][r], inputs[r], weights[v]); });
        load_weights();
        if ((part + 1) * kTogether == kVectors && turn < 3) {
          OMF_UNROLL for (int8x16_t& input : inputs) input = in_order(shuffle(input, turn));
        }
        each_vector<kTogether, kRows>([&](int v, int r)
                                          OMF_INLINE { add_pairs(sums[r][part * kTogether + v].raw, products[v][r]); });
      });
    };

    load_weights();
    const uint8_t* next = a.data;
    for (int64_t left = panel.steps / 2; left > 0; --left, next += sizeof(Ints)) add_vector(next, std::true_type());
    if (panel.steps % 2 != 0) add_vector(next, std::false_type());
  }

 private:
  static HWY_INLINE void multiply_low(int16x8_t& products, int8x16_t inputs, int8x16_t weights) {
    asm volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products) : "w"(inputs), "w"(weights));
  }
  static HWY_INLINE void multiply_add_high(int16x8_t& products, int8x16_t inputs, int8x16_t weights) {
    asm volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(products) : "w"(inputs), "w"(weights));
  }
  static HWY_INLINE void add_pairs(int32x4_t& sums, int16x8_t products) {
    asm volatile("sadalp %0.4s, %1.8h" : "+w"(sums) : "w"(products));
  }

  /// From one of kShuffles to the next.
  static HWY_INLINE int8x16_t shuffle(int8x16_t pairs, int turn) {
    if (turn == 1) return vreinterpretq_s8_s32(vrev64q_s32(vreinterpretq_s32_s8(pairs)));
    return vreinterpretq_s8_s16(vrev32q_s16(vreinterpretq_s16_s8(pairs)));
  }
};

}  // namespace
}  // namespace omf::simd
