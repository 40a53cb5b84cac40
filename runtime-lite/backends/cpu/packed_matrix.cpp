#include "runtime-lite/backends/cpu/packed_matrix.h"

#include <array>
#include <numeric>

namespace omf {
namespace {

using Quad = std::array<int8_t, 4>;

/// Whether 255 * (a + b) leaves 16 bits.
bool could_saturate(int a, int b) { return std::abs(a + b) > 128; }

/// What has to be taken out of one lane's weights, in the order of their steps.
struct Excess {
  int32_t step;
  Quad weights;
};

std::vector<Excess> remove_excess(int32_t* lane, int64_t steps, int64_t stride) {
  std::vector<Excess> excess;
  for (int32_t step = 0; step < steps; ++step) {
    auto* quad = reinterpret_cast<int8_t*>(lane + step * stride);
    Quad moved{};
    for (const int pair : {0, 2}) {
      if (could_saturate(quad[pair], quad[pair + 1])) std::swap(moved[pair], quad[pair]);
    }
    if (moved != Quad{}) excess.push_back({step, moved});
  }
  std::reverse(excess.begin(), excess.end());  // The next one to place is at the back.
  return excess;
}

/// Covers the lanes' excess with corrections, each starting at the earliest step left. Returns their number.
int place_excess(std::vector<std::vector<Excess>>& lanes, std::vector<int32_t>& vectors, std::vector<int32_t>& steps) {
  const auto width = static_cast<int32_t>(lanes.size());
  for (int count = 0;; ++count) {
    int32_t first = INT32_MAX;
    for (const auto& lane : lanes) first = lane.empty() ? first : std::min(first, lane.back().step);
    if (first == INT32_MAX) return count;
    steps.push_back(first);
    vectors.resize(vectors.size() + 2 * lanes.size());
    int32_t* picks = &*(vectors.end() - ptrdiff_t{2} * width);
    for (int32_t lane = 0; lane < width; ++lane) {
      if (lanes[lane].empty() || lanes[lane].back().step - first >= width) continue;
      picks[lane] = lanes[lane].back().step - first;
      std::memcpy(picks + width + lane, lanes[lane].back().weights.data(), sizeof(Quad));
      lanes[lane].pop_back();
    }
  }
}

}  // namespace

std::vector<simd::Panel> plan_panels(int64_t channels, const simd::Routines& simd) {
  std::vector<simd::Panel> panels;
  int64_t vectors_left = ceil_div(channels, simd.lanes);
  for (int64_t first = 0; vectors_left > 0;) {
    simd::Panel& panel = panels.emplace_back();
    panel.vectors = static_cast<int>(ceil_div(vectors_left, ceil_div(vectors_left, simd.panel_vectors)));
    panel.channels = static_cast<int>(std::min<int64_t>(int64_t{panel.vectors} * simd.lanes, channels - first));
    panel.first_channel = first;
    first += panel.channels;
    vectors_left -= panel.vectors;
  }
  return panels;
}

PackedMatrix::PackedMatrix(const Tensor& weights, int64_t groups, const simd::Routines& simd) {
  const int64_t group_channels = weights.shape()[0] / groups;
  for (int64_t group = 0; group < groups; ++group) {
    for (simd::Panel panel : plan_panels(group_channels, simd)) {
      panel.first_channel += group * group_channels;
      panels_.push_back(panel);
    }
  }
  if (weights.type().encoding.plain()) {
    pack(weights.data<uint8_t>(), weights.shape()[1] * 4, simd.lanes);
  } else {
    pack_integers(weights, simd);
  }
}

void PackedMatrix::pack(const uint8_t* rows, int64_t row_bytes, int lanes) {
  const int64_t steps = ceil_div(row_bytes, 4);
  int64_t total = 0;
  for (const simd::Panel& panel : panels_) total += steps * panel.vectors * lanes;
  storage_ = Bytes::allocate(total * 4);
  auto* next = reinterpret_cast<int32_t*>(storage_.get());
  for (simd::Panel& panel : panels_) {
    const int64_t width = int64_t{panel.vectors} * lanes;
    const uint8_t* first_row = rows + panel.first_channel * row_bytes;
    panel.packing = packing_;
    panel.weights = next;
    panel.steps = steps;
    std::fill_n(next, steps * width, 0);
    for (int64_t step = 0; step < steps; ++step, next += width) {
      const int64_t bytes = std::min<int64_t>(4, row_bytes - step * 4);
      for (int64_t lane = 0; lane < panel.channels; ++lane) {
        const uint8_t* source = first_row + lane * row_bytes + step * 4;
        bytes == 4 ? std::memcpy(next + lane, source, 4) : std::memcpy(next + lane, source, bytes);
      }
    }
  }
}

void PackedMatrix::pack_integers(const Tensor& weights, const simd::Routines& simd) {
  const int64_t depth = weights.shape()[1];
  const auto* values = weights.data<int8_t>();
  for (int64_t c = 0; c < weights.shape()[0]; ++c) {
    weight_sums_.push_back(
        static_cast<int32_t>(std::accumulate(values + c * depth, values + (c + 1) * depth, int64_t{0})));
  }
  packing_ = simd::Packing::kQuads;
  pack(weights.data<uint8_t>(), depth, simd.lanes);
  if (!simd.quads_saturate) return;
  add_corrections(simd.lanes);

  // In instructions: three per quad and four per correction, against two per pair and the widening of the input.
  int64_t vectors = 0;
  for (const simd::Panel& panel : panels_) vectors += panel.vectors;
  const auto corrections = static_cast<int64_t>(correction_steps_.size());
  if (3 * vectors * ceil_div(depth, 4) + 4 * corrections <= 2 * vectors * ceil_div(depth, 2) + depth / 8) return;
  const std::vector<int16_t> wide(values, values + weights.elements());
  packing_ = simd::Packing::kPairs;
  pack(reinterpret_cast<const uint8_t*>(wide.data()), depth * 2, simd.lanes);
}

void PackedMatrix::add_corrections(int lanes) {
  std::vector<int32_t> vectors;
  for (simd::Panel& panel : panels_) {
    for (int v = 0; v < panel.vectors; ++v) {
      int32_t* first_lane = const_cast<int32_t*>(panel.weights) + ptrdiff_t{v} * lanes;
      std::vector<std::vector<Excess>> excess(lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        excess[lane] = remove_excess(first_lane + lane, panel.steps, int64_t{panel.vectors} * lanes);
      }
      panel.correction_counts[v] = place_excess(excess, vectors, correction_steps_);
    }
  }
  corrections_ = Bytes::copy_of(vectors.data(), vectors.size() * sizeof(int32_t));
  int64_t placed = 0;
  for (simd::Panel& panel : panels_) {
    panel.corrections = reinterpret_cast<const int32_t*>(corrections_.data()) + placed * 2 * lanes;
    panel.correction_steps = correction_steps_.data() + placed;
    for (const int count : panel.correction_counts) placed += count;
  }
}

}  // namespace omf
