#pragma once

#include "converter/frontend/lowering/windows.h"
#include "optimizer/builder.h"

namespace omf {

enum class PoolKind : uint8_t {
  kMax,
  kAverage,             ///< Of the cells that lie in the input.
  kAverageWithPadding,  ///< The padding counts as zeros.
};

struct PoolArguments {
  PoolKind kind;
  Windows windows;
  bool keeps_partial_window = false;  ///< The output's size is rounded up ("ceil mode").
};

/// Pools an NHWC tensor of any element type.
ValueId lower_pool(Builder& b, ValueId input, const PoolArguments& arguments);

}  // namespace omf
