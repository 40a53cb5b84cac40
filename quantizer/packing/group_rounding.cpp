#include "quantizer/packing/group_rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "format/half.h"

namespace omf {
namespace {

/// Rounds up to 8 significant bits. That widens a range by under 1%, and the zeros make the file compress better.
float with_short_mantissa(float scale) {
  constexpr uint32_t kDroppedBits = 0xFFFF;
  return bit_cast<float>((bit_cast<uint32_t>(scale) + kDroppedBits) & ~kDroppedBits);
}

/// For a range that includes zero.
GroupGrid grid_over(float low, float high, int32_t top_level) {
  const auto steps = static_cast<float>(top_level);
  const float scale = with_short_mantissa(std::max(high / steps - low / steps, std::numeric_limits<float>::min()));
  return {.scale = scale, .zero_point = round_saturate(-low / scale, 0, steps), .top_level = top_level};
}

/// In squared steps of `unit`, so that it neither overflows nor vanishes.
float rounding_error(const GroupGrid& grid, float unit, std::span<const float> weights, const float* importance) {
  float total = 0;
  for (size_t index = 0; index < weights.size(); ++index) {
    const float error = (grid.value_of(grid.level_of(weights[index])) - weights[index]) / unit;
    total += error * error * importance[index];
  }
  return total;
}

GroupGrid best_grid(std::span<const float> weights, const float* importance, int bits) {
  // With 16 levels, clipping the extremes a little often costs less than it saves on all the other weights.
  constexpr std::array kNarrowerRanges{0.95F, 0.9F, 0.85F};
  const auto [lowest, highest] = std::ranges::minmax(weights);
  const float low = std::min(lowest, 0.0F);
  const float high = std::max(highest, 0.0F);
  const GroupGrid full = grid_over(low, high, (1 << bits) - 1);
  if (bits == PackedFormat::int8().bits) return full;

  GroupGrid best = full;
  float least_error = rounding_error(full, full.scale, weights, importance);
  for (const float share : kNarrowerRanges) {
    const GroupGrid grid = grid_over(low * share, high * share, full.top_level);
    const float error = rounding_error(grid, full.scale, weights, importance);
    if (error < least_error) {
      best = grid;
      least_error = error;
    }
  }
  return best;
}

}  // namespace

TensorType packed_type(const Shape& shape, PackedFormat format) {
  const int64_t depth = product(shape, 1);
  const int64_t group = round_up(ceil_div(depth, ceil_div(depth, format.group)), 2);
  return {
      .dtype = DType::kFloat32, .shape = shape, .encoding = Encoding::packed(format.bits, static_cast<int32_t>(group))};
}

bool is_worth_packing(const Tensor& weights) {
  // Weights beyond this could overflow when they are rounded up.
  constexpr float kLargestWeight = std::numeric_limits<float>::max() / 2;
  const TensorType& type = weights.type();
  if (!type.is_real() || !type.encoding.plain() || type.rank() < 2 || type.elements() == 0) return false;
  const bool halves_memory = 2 * packed_type(type.shape, PackedFormat::int8()).bytes() <= type.bytes();
  const auto is_in_range = [](float weight) { return std::fabs(weight) <= kLargestWeight; };
  return halves_memory && std::ranges::all_of(std::span(weights.data<float>(), type.elements()), is_in_range);
}

GroupedLevels::GroupedLevels(const Tensor& weights, PackedFormat format, std::span<const float> importance)
    : type_(packed_type(weights.shape(), format)),
      layout_(PackedLayout::of(type_)),
      groups_(layout_.groups()),
      levels_(weights.elements()) {
  const std::vector<float> all_alike(layout_.depth, 1.0F);
  if (importance.empty()) importance = all_alike;
  grids_.reserve(layout_.rows * groups_);
  uint8_t* level = levels_.data();
  for (int64_t row = 0; row < layout_.rows; ++row) {
    for (int64_t first = 0; first < layout_.depth; first += layout_.group) {
      const std::span group(weights.data<float>() + row * layout_.depth + first,
                            std::min(layout_.group, layout_.depth - first));
      const GroupGrid grid = grids_.emplace_back(best_grid(group, &importance[first], format.bits));
      for (const float weight : group) *level++ = static_cast<uint8_t>(grid.level_of(weight));
    }
  }
}

Tensor GroupedLevels::packed() const {
  const auto fill = [&](uint8_t* bytes) {
    std::memset(bytes, 0, layout_.bytes());
    for (int64_t row = 0; row < layout_.rows; ++row) {
      for (int64_t group = 0; group < groups_; ++group) {
        const GroupGrid& grid = grids_[row * groups_ + group];
        layout_.write_group(bytes, row, group, grid.scale, static_cast<uint8_t>(grid.zero_point),
                            &levels_[row * layout_.depth + group * layout_.group]);
      }
    }
  };
  return {type_, Bytes::create(layout_.bytes(), fill)};
}

}  // namespace omf
