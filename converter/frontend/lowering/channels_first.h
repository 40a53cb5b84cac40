#pragma once

#include <vector>

#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/lowering/pools.h"

// Convolutions and pools of [N, C, ...] with one to three spatial axes, and one window with explicit padding for each.
// The core's operators are NHWC, so they are wrapped in transposes.

namespace omf {

struct ChannelsFirstConvolution {
  ValueId input;
  ValueId weights;  ///< [O, C / groups, ...], also when it is transposed. They may be computed at run time.
  ValueId bias = kAbsent;
  std::vector<Window> windows;
  int64_t groups = 1;
  bool transposed = false;
};

ValueId lower_channels_first_convolution(ImportBuilder& b, const ChannelsFirstConvolution& convolution);

ValueId lower_channels_first_pool(Builder& b, ValueId x, PoolKind kind, const std::vector<Window>& windows,
                                  bool keeps_partial_window);

/// The lengths of the axes after the batch and the channels. Throws unless there are one to three.
Shape spatial_lengths(const Shape& shape);

}  // namespace omf
