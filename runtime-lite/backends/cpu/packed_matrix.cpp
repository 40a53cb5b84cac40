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

/// Whether two weights of -128 share a 16-bit sum in Packing::kShuffled. No other two can make it overflow.
bool shuffled_lanes_overflow(const Tensor& weights) {
  const int64_t depth = weights.shape()[1];
  const auto* values = weights.data<int8_t>();
  const int8_t* end = values + weights.elements();
  for (const int8_t* at = std::find(values, end, INT8_MIN); at != end; at = std::find(at + 1, end, INT8_MIN)) {
    const int64_t k = (at - values) % depth;
    if (k % 16 < 8 && k + 8 < depth && at[8] == INT8_MIN) return true;
  }
  return false;
}

/// Fills a panel from its channels' rows. It must hold zeros already.
template <size_t kStepBytes>
void interleave_rows(const uint8_t* rows, int64_t row_bytes, int64_t channels, int64_t width, uint8_t* panel) {
  constexpr auto kStep = static_cast<int64_t>(kStepBytes);
  for (int64_t first = 0; first < row_bytes; first += kStep, panel += width * kStep) {
    const int64_t bytes = std::min(kStep, row_bytes - first);
    for (int64_t lane = 0; lane < channels; ++lane) {
      const uint8_t* source = rows + lane * row_bytes + first;
      uint8_t* target = panel + lane * kStep;
      bytes == kStep ? std::memcpy(target, source, kStepBytes) : std::memcpy(target, source, bytes);
    }
  }
}

/// The same for Packing::kShuffled.
void shuffle_rows(const uint8_t* rows, int64_t row_bytes, int64_t channels, int64_t width, uint8_t* panel) {
  constexpr int64_t kVectorBytes = 16;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t lane = channel % 4;
    for (int64_t k = 0; k < row_bytes; ++k) {
      const int64_t turn = simd::kShuffles[lane ^ (k % 8 / 2)];  // That list is its own inverse.
      const int64_t vector = (k / kVectorBytes * 4 + turn) * (width / 4) + channel / 4;
      panel[vector * kVectorBytes + k % kVectorBytes / 8 * 8 + 2 * lane + k % 2] = rows[channel * row_bytes + k];
    }
  }
}

struct PanelLayout {
  int64_t step_bytes;
  int64_t padded_to;  ///< A channel's weights take a multiple of this many bytes.
  decltype(&shuffle_rows) fill;
};

PanelLayout panel_layout(simd::Packing packing) {
  if (packing == simd::Packing::kShuffled) return {8, 16, shuffle_rows};
  if (packing == simd::Packing::kOctets) return {8, 8, interleave_rows<8>};
  if (packing == simd::Packing::kHalf) return {2, 4, interleave_rows<2>};
  return {4, 4, interleave_rows<4>};
}

}  // namespace

std::vector<simd::Panel> plan_panels(int64_t channels, const simd::Routines& simd) {
  std::vector<simd::Panel> panels;
  int64_t vectors_left = ceil_div(channels, simd.lanes);
  for (int64_t first = 0; vectors_left > 0;) {
    simd::Panel& panel = panels.emplace_back();
    const int64_t even_share = ceil_div(vectors_left, ceil_div(vectors_left, simd.panel_vectors));
    // With four lanes, only a full panel has rows of results that are a whole vector of bytes.
    const int64_t most = std::min<int64_t>(vectors_left, simd.panel_vectors);
    panel.vectors = static_cast<int>(simd.lanes <= 4 ? most : even_share);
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
  } else if (weights.type().encoding.is_half()) {
    packing_ = simd::Packing::kHalf;
    pack(weights.data<uint8_t>(), weights.shape()[1] * 2, simd.lanes);
  } else {
    pack_integers(weights, simd);
  }
}

void PackedMatrix::pack(const uint8_t* rows, int64_t row_bytes, int lanes) {
  const auto [step_bytes, padded_to, interleave] = panel_layout(packing_);
  const int64_t padded_bytes = round_up(row_bytes, padded_to);
  int64_t total = 0;
  for (const simd::Panel& panel : panels_) total += padded_bytes * panel.vectors * lanes;
  storage_ = Bytes::allocate(total);
  uint8_t* next = storage_.get();
  for (simd::Panel& panel : panels_) {
    const int64_t width = int64_t{panel.vectors} * lanes;
    panel.packing = packing_;
    panel.weights = reinterpret_cast<const int32_t*>(next);
    panel.steps = ceil_div(row_bytes, step_bytes);
    std::fill_n(next, padded_bytes * width, 0);
    interleave(rows + panel.first_channel * row_bytes, row_bytes, panel.channels, width, next);
    next += padded_bytes * width;
  }
}

void PackedMatrix::pack_integers(const Tensor& weights, const simd::Routines& simd) {
  const int64_t depth = weights.shape()[1];
  const auto* values = weights.data<int8_t>();
  for (int64_t c = 0; c < weights.shape()[0]; ++c) {
    weight_sums_.push_back(
        static_cast<int32_t>(std::accumulate(values + c * depth, values + (c + 1) * depth, int64_t{0})));
  }
  packing_ = simd.integer->packing;
  if (packing_ == simd::Packing::kPairs) return pack_pairs(weights, simd.lanes);
  if (packing_ == simd::Packing::kShuffled && shuffled_lanes_overflow(weights)) return pack_pairs(weights, simd.lanes);
  pack(weights.data<uint8_t>(), depth, simd.lanes);
  if (!simd.integer->quads_saturate) return;
  add_corrections(simd.lanes);

  // In instructions: three per quad and four per correction, against two per pair and the widening of the input.
  int64_t vectors = 0;
  for (const simd::Panel& panel : panels_) vectors += panel.vectors;
  const auto corrections = static_cast<int64_t>(correction_steps_.size());
  if (3 * vectors * ceil_div(depth, 4) + 4 * corrections <= 2 * vectors * ceil_div(depth, 2) + depth / 8) return;
  pack_pairs(weights, simd.lanes);
}

void PackedMatrix::pack_pairs(const Tensor& weights, int lanes) {
  const std::vector<int16_t> wide(weights.data<int8_t>(), weights.data<int8_t>() + weights.elements());
  packing_ = simd::Packing::kPairs;
  pack(reinterpret_cast<const uint8_t*>(wide.data()), weights.shape()[1] * 2, lanes);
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
