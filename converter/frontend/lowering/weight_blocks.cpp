#include "converter/frontend/lowering/weight_blocks.h"

#include <algorithm>
#include <cmath>

#include "format/error.h"
#include "format/packed_layout.h"

namespace omf {
namespace {

Tensor blocks_as_floats(const WeightBlocks& blocks) {
  const int64_t per_row = ceil_div(blocks.depth, blocks.block_size);
  std::vector<float> values;
  values.reserve(blocks.levels.size());
  for (int64_t row = 0; row < blocks.rows; ++row) {
    for (int64_t column = 0; column < blocks.depth; ++column) {
      const int64_t block = row * per_row + column / blocks.block_size;
      const auto level = static_cast<float>(blocks.levels[values.size()]);
      values.push_back((level - blocks.zero_points[block]) * blocks.scales[block]);
    }
  }
  return Tensor::of_floats({blocks.rows, blocks.depth}, values);
}

}  // namespace

Tensor store_blocks(const WeightBlocks& blocks) {
  require(blocks.block_size >= 1 && !blocks.levels.empty(), "the weights or their blocks are empty");
  const int64_t per_row = ceil_div(blocks.depth, blocks.block_size);
  require(std::ssize(blocks.scales) == blocks.rows * per_row && blocks.zero_points.size() == blocks.scales.size(),
          "expected one scale and one zero point for each block");
  const auto is_byte = [](float value) { return value == std::trunc(value) && std::fabs(value) <= UINT8_MAX; };
  const int64_t group = std::min(blocks.block_size, round_up(blocks.depth, 2));
  if (group % 2 != 0 || !std::ranges::all_of(blocks.zero_points, is_byte)) return blocks_as_floats(blocks);

  // Packed levels and zero points are unsigned, so both move up alike.
  const auto levels = std::ranges::minmax(blocks.levels);
  const auto zero_points = std::ranges::minmax(blocks.zero_points);
  const int64_t lowest = std::min(levels.min, static_cast<int64_t>(zero_points.min));
  const int64_t span = std::max(levels.max, static_cast<int64_t>(zero_points.max)) - lowest;
  if (span > UINT8_MAX) return blocks_as_floats(blocks);
  constexpr int64_t kLargestNibble = 15;
  const TensorType type{.dtype = DType::kFloat32,
                        .shape = {blocks.rows, blocks.depth},
                        .encoding = Encoding::packed(span <= kLargestNibble ? 4 : 8, static_cast<int32_t>(group))};
  const PackedLayout layout = PackedLayout::of(type);
  std::vector<uint8_t> packed(type.bytes());
  std::vector<uint8_t> row_levels(blocks.depth);
  for (int64_t row = 0; row < blocks.rows; ++row) {
    for (int64_t column = 0; column < blocks.depth; ++column) {
      row_levels[column] = static_cast<uint8_t>(blocks.levels[row * blocks.depth + column] - lowest);
    }
    for (int64_t index = 0; index < per_row; ++index) {
      const int64_t block = row * per_row + index;
      const auto zero_point = static_cast<uint8_t>(static_cast<int64_t>(blocks.zero_points[block]) - lowest);
      layout.write_group(packed.data(), row, index, blocks.scales[block], zero_point, &row_levels[index * group]);
    }
  }
  return Tensor::copy_of(type, packed.data());
}

}  // namespace omf
