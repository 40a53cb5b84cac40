#pragma once

// Products with weights in Storage::kPacked, which are read where the container has them. format/packed_layout.h draws
// their layout: a strip is at least as wide as any vector, so one load gives the levels of adjacent output channels.

#include "format/packed_layout.h"
#include "runtime-lite/simd/epilogue-inl.h"

#if OMF_NEON
#include "runtime-lite/simd/arm/strip_levels-inl.h"
#endif

namespace omf::simd {
namespace {

static_assert(PackedLayout::kStripRows % kLanes == 0);

#if OMF_NEON
using LevelReader = StripReader;
#else
/// Gives `level - zero_point` as floats, for kVectors adjacent vectors of channels.
class LevelReader {
 public:
  static constexpr int kVectors = 1;

  HWY_INLINE explicit LevelReader(const uint8_t* zero_points) : zero_points_(load(zero_points)) {}

  static HWY_INLINE Ints read(const uint8_t* bytes) { return load(bytes); }
  static HWY_INLINE Ints low_halves(Ints pairs) { return hn::And(pairs, splat(int32_t{0x0F})); }
  static HWY_INLINE Ints high_halves(Ints pairs) { return hn::ShiftRight<4>(pairs); }

  HWY_INLINE void centre(Ints levels, Floats (&centred)[kVectors]) const {
    centred[0] = to_floats(hn::Sub(levels, zero_points_));
  }

 private:
  Ints zero_points_;
};
#endif

constexpr int kReadVectors = LevelReader::kVectors;
constexpr int64_t kReadChannels = int64_t{kReadVectors} * kLanes;
using ReadFloats = Floats[kReadVectors];

/// Calls work(v, its first lane) for each of those vectors, unrolled.
template <class Work>
HWY_INLINE void each_read_vector(Work work) {
  OMF_UNROLL for (int v = 0; v < kReadVectors; ++v) work(v, ptrdiff_t{v} * kLanes);
}

/// One group of the weights of kReadChannels channels.
struct WeightGroup {
  const uint8_t* levels;
  int64_t first_step, steps;
  const float* scales;
  const uint8_t* zero_points;
};

template <class Use>
HWY_INLINE void for_each_group(const GroupedWeights& weights, int64_t channel, Use use) {
  const int64_t lane = channel % PackedLayout::kStripRows;
  const uint8_t* block = weights.data + channel / PackedLayout::kStripRows * weights.strip_bytes;
  for (int64_t first = 0; first < weights.depth; first += weights.group, block += weights.block_bytes) {
    use(WeightGroup{block + PackedLayout::kLevelsOffset + lane, first, HWY_MIN(weights.group, weights.depth - first),
                    reinterpret_cast<const float*>(block) + lane, block + PackedLayout::kZeroPointsOffset + lane});
  }
}

/// Calls use(step, level - zero_point) for each step of a group, in order.
template <class Use>
HWY_INLINE void for_each_level(const WeightGroup& group, int64_t bits, Use use) {
  LevelReader reader(group.zero_points);
  const auto take = [&](int64_t step, auto levels) OMF_INLINE {
    ReadFloats centred;
    reader.centre(levels, centred);
    use(step, centred);
  };
  const uint8_t* bytes = group.levels;
  const int64_t end = group.first_step + group.steps;
  int64_t step = group.first_step;
  if (bits == 8) {
    for (; step < end; ++step, bytes += PackedLayout::kStripRows) take(step, LevelReader::read(bytes));
    return;
  }
  for (; step + 1 < end; step += 2, bytes += PackedLayout::kStripRows) {
    const auto pairs = LevelReader::read(bytes);
    take(step, LevelReader::low_halves(pairs));
    take(step + 1, LevelReader::high_halves(pairs));
  }
  if (step < end) take(step, LevelReader::low_halves(LevelReader::read(bytes)));
}

inline void widen_grouped(const GroupedWeights& weights, const Panel& panel, float* out) {
  const int64_t width = int64_t{panel.vectors} * kLanes;
  for (int64_t first = 0; first < width; first += kReadChannels) {
    for_each_group(weights, panel.first_channel + first, [&](const WeightGroup& group) OMF_INLINE {
      ReadFloats scales;
      each_read_vector([&](int v, ptrdiff_t lane) OMF_INLINE { scales[v] = load(group.scales + lane); });
      for_each_level(group, weights.bits, [&](int64_t step, const ReadFloats& levels) OMF_INLINE {
        each_read_vector([&](int v, ptrdiff_t lane) OMF_INLINE {
          if (v == 0 || lane < width) store(hn::Mul(levels[v], scales[v]), out + step * width + first + lane);
        });
      });
    });
  }
}

inline void multiply_grouped(const float* row, const GroupedWeights& weights, const Panel& panel, const int32_t* bias,
                             const Epilogue& epilogue, const Destination& to) {
  for (int64_t first = 0; first < panel.channels; first += kReadChannels) {
    const int64_t channel = panel.first_channel + first;
    HWY_ALIGN float totals[kReadChannels];
    std::memcpy(totals, bias + channel, sizeof(totals));
    for_each_group(weights, channel, [&](const WeightGroup& group) OMF_INLINE {
      // Two sums take turns, so that a multiply-add need not wait for the one before. The scale comes once, at the end.
      ReadFloats next, resting;
      each_read_vector([&](int v, ptrdiff_t) OMF_INLINE { next[v] = resting[v] = splat(0.0F); });
      for_each_level(group, weights.bits, [&](int64_t step, const ReadFloats& levels) OMF_INLINE {
        each_read_vector([&](int v, ptrdiff_t) OMF_INLINE {
          const Floats grown = hn::MulAdd(splat(row[step]), levels[v], next[v]);
          next[v] = resting[v];
          resting[v] = grown;
        });
      });
      each_read_vector([&](int v, ptrdiff_t lane) OMF_INLINE {
        store(hn::MulAdd(hn::Add(next[v], resting[v]), load(group.scales + lane), load(totals + lane)), totals + lane);
      });
    });
    for (int64_t lane = 0; lane < HWY_MIN(kReadChannels, panel.channels - first); lane += kLanes) {
      finish(Column<float>{totals + lane, 1, kLanes, channel + lane, panel.channels - first - lane}, epilogue, to);
    }
  }
}

}  // namespace
}  // namespace omf::simd
