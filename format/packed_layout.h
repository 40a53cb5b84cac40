#pragma once

#include <cstring>

#include "format/types.h"

namespace omf {

/// Where things are in a constant of Storage::kPacked. Kernels read these very bytes, so a device holds no other copy.
///
/// The constant is a matrix: its rows are the indices of axis 0, and a row's `depth` values are cut into groups. A
/// level q stands for (q - zero_point) * scale, with the zero point and scale of its group. Sixteen rows form a strip
/// and are interleaved, so that one vector load serves adjacent output channels. A strip is one block per group:
///
///     block:  16 scales (float) | 16 zero points (uint8) | 16 bytes of levels | 16 bytes of levels | ...
///
/// Byte r of each 16 belongs to row r. It holds one level of 8 bits, or two of 4 with the earlier in the low half. The
/// last strip and the last group are filled up with zeros.
struct PackedLayout {
  static constexpr int64_t kStripRows = 16;
  static constexpr int64_t kZeroPointsOffset = kStripRows * sizeof(float);
  static constexpr int64_t kLevelsOffset = kZeroPointsOffset + kStripRows;

  int64_t rows, depth, bits, group;

  static PackedLayout of(const TensorType& type) {
    return {type.shape[0], product(type.shape, 1), type.encoding.bits, type.encoding.group};
  }

  int64_t groups() const { return ceil_div(depth, group); }
  int64_t block_bytes() const { return kLevelsOffset + kStripRows * group * bits / 8; }
  int64_t strip_bytes() const { return groups() * block_bytes(); }
  int64_t bytes() const { return ceil_div(rows, kStripRows) * strip_bytes(); }
  /// The offset of the block that holds one group of a row.
  int64_t block_offset(int64_t row, int64_t group_index) const {
    return row / kStripRows * strip_bytes() + group_index * block_bytes();
  }

  /// Writes one group of a row into `packed`, which must start out as zeros. `levels` has one byte for each value.
  void write_group(uint8_t* packed, int64_t row, int64_t group_index, float scale, uint8_t zero_point,
                   const uint8_t* levels) const {
    uint8_t* block = packed + block_offset(row, group_index);
    const int64_t lane = row % kStripRows;
    std::memcpy(block + lane * sizeof(float), &scale, sizeof(float));
    block[kZeroPointsOffset + lane] = zero_point;
    const int64_t count = std::min(group, depth - group_index * group);
    for (int64_t index = 0; index < count; ++index) {
      const int64_t bit = index * bits;
      block[kLevelsOffset + bit / 8 * kStripRows + lane] |= static_cast<uint8_t>(levels[index] << (bit % 8));
    }
  }

  /// Writes the `depth` values of a row.
  void read_row(const uint8_t* packed, int64_t row, float* values) const {
    const int64_t lane = row % kStripRows;
    const int32_t mask = (1 << bits) - 1;
    const uint8_t* block = packed + block_offset(row, 0);
    for (int64_t first = 0; first < depth; first += group, block += block_bytes()) {
      float scale = 0;
      std::memcpy(&scale, block + lane * sizeof(float), sizeof(float));
      const int32_t zero_point = block[kZeroPointsOffset + lane];
      const int64_t count = std::min(group, depth - first);
      for (int64_t index = 0; index < count; ++index) {
        const int64_t bit = index * bits;
        const int32_t level = (block[kLevelsOffset + bit / 8 * kStripRows + lane] >> (bit % 8)) & mask;
        values[first + index] = static_cast<float>(level - zero_point) * scale;
      }
    }
  }
};

}  // namespace omf
