#pragma once

#include <vector>

#include "format/tensor.h"

namespace omf {

/// A matrix whose rows are cut into blocks, each with a scale and a zero point.
struct WeightBlocks {
  int64_t rows, depth, block_size;
  std::vector<int64_t> levels;  ///< [rows][depth]
  std::vector<float> scales;    ///< [rows][blocks]
  std::vector<float> zero_points;
};

/// The matrix in packed storage, or as plain floats where that cannot hold it exactly.
Tensor store_blocks(const WeightBlocks& blocks);

}  // namespace omf
