#pragma once

// Products with weights in Storage::kPacked, which are read where the container has them. format/packed_layout.h draws
// their layout: a strip is at least as wide as any vector, so one load gives the levels of adjacent output channels.

#include "format/packed_layout.h"
#include "runtime-lite/simd/epilogue-inl.h"

namespace omf::simd {
namespace {

static_assert(PackedLayout::kStripRows % kLanes == 0);

/// One group of the weights of a vector of channels.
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
  const Ints zero_points = load(group.zero_points);
  const auto centred = [zero_points](Ints levels) { return to_floats(hn::Sub(levels, zero_points)); };
  const uint8_t* bytes = group.levels;
  const int64_t end = group.first_step + group.steps;
  int64_t step = group.first_step;
  if (bits == 8) {
    for (; step < end; ++step, bytes += PackedLayout::kStripRows) use(step, centred(load(bytes)));
    return;
  }
  const Ints low_half = splat(int32_t{0x0F});
  for (; step + 1 < end; step += 2, bytes += PackedLayout::kStripRows) {
    const Ints pairs = load(bytes);
    use(step, centred(hn::And(pairs, low_half)));
    use(step + 1, centred(hn::ShiftRight<4>(pairs)));
  }
  if (step < end) use(step, centred(hn::And(load(bytes), low_half)));
}

inline void widen_grouped(const GroupedWeights& weights, const Panel& panel, float* out) {
  const int64_t width = int64_t{panel.vectors} * kLanes;
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    for_each_group(weights, panel.first_channel + lane, [&](const WeightGroup& group) {
      const Floats scales = load(group.scales);
      for_each_level(group, weights.bits,
                     [=](int64_t step, Floats levels) { store(hn::Mul(levels, scales), out + step * width + lane); });
    });
  }
}

inline void multiply_grouped(const float* row, const GroupedWeights& weights, const Panel& panel, const int32_t* bias,
                             const Epilogue& epilogue, const Destination& to) {
  for (int64_t lane = 0; lane < panel.channels; lane += kLanes) {
    const int64_t channel = panel.first_channel + lane;
    Floats total = load(reinterpret_cast<const float*>(bias) + channel);
    for_each_group(weights, channel, [&](const WeightGroup& group) {
      // Two sums take turns, so that a multiply-add need not wait for the one before. The scale comes once, at the end.
      Floats next = splat(0.0F);
      Floats resting = splat(0.0F);
      for_each_level(group, weights.bits, [&](int64_t step, Floats levels) {
        const Floats grown = hn::MulAdd(splat(row[step]), levels, next);
        next = resting;
        resting = grown;
      });
      total = hn::MulAdd(hn::Add(next, resting), load(group.scales), total);
    });
    HWY_ALIGN float sums[kLanes];
    store(total, sums);
    finish(Column<float>{sums, 1, kLanes, channel, panel.channels - lane}, epilogue, to);
  }
}

}  // namespace
}  // namespace omf::simd
