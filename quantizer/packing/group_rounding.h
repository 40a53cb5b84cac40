#pragma once

#include <span>
#include <vector>

#include "format/packed_layout.h"
#include "quantizer/compression_plan.h"

/// Rounding of weights to the levels of their groups. The rows of a tensor are the indices of its first axis.
namespace omf {

/// The type that weights of this shape have once they are packed. Rows are cut into groups of about equal size.
TensorType packed_type(const Shape& shape, PackedFormat format);

/// Whether the weights are finite floats, and large enough that scales and padding do not take back what packing saves.
bool is_worth_packing(const Tensor& weights);

/// The levels of one group.
struct GroupGrid {
  float scale = 1;
  int32_t zero_point = 0;
  int32_t top_level = 0;

  int32_t level_of(float weight) const {
    const auto zero = static_cast<float>(zero_point);
    return round_saturate(weight / scale, -zero, static_cast<float>(top_level) - zero) + zero_point;
  }
  float value_of(int32_t level) const { return static_cast<float>(level - zero_point) * scale; }
};

/// A tensor on its way to being packed. Its grids are chosen first; then its levels may be changed.
class GroupedLevels {
 public:
  /// Rounds each weight to its nearest level. `importance` has, per index within a row, how much its squared error
  /// counts; if it is empty, all count alike.
  GroupedLevels(const Tensor& weights, PackedFormat format, std::span<const float> importance = {});

  /// Sets one weight to the level nearest to `wanted`, and gives the value that it then has.
  float round(int64_t row, int64_t index, float wanted) {
    const GroupGrid& grid = grids_[row * groups_ + index / layout_.group];
    const int32_t level = grid.level_of(wanted);
    levels_[row * layout_.depth + index] = static_cast<uint8_t>(level);
    return grid.value_of(level);
  }

  Tensor packed() const;

 private:
  TensorType type_;
  PackedLayout layout_;
  int64_t groups_;                ///< Per row.
  std::vector<GroupGrid> grids_;  ///< As [row][group].
  std::vector<uint8_t> levels_;   ///< One for each weight.
};

}  // namespace omf
