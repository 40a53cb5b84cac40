#pragma once

#include <deque>
#include <vector>

#include "optimizer/graph.h"

namespace omf {

/// Stands for a tensor that could not be imported. What reads it is skipped, without an error of its own.
constexpr ValueId kUnknown = -2;

/// ONNX's sequences exist only during import, as lists of values. Each has a handle, which is below kUnknown, and goes
/// wherever a ValueId does.
class Sequences {
 public:
  static bool is_handle(ValueId id) { return id < kUnknown; }

  ValueId add(std::vector<ValueId> items) {
    lists_.push_back(std::move(items));
    return kUnknown - static_cast<ValueId>(lists_.size());
  }
  const std::vector<ValueId>& items(ValueId handle) const {
    require(is_handle(handle), "expected a sequence, and found a tensor");
    return lists_[kUnknown - handle - 1];
  }

 private:
  std::deque<std::vector<ValueId>> lists_;
};

}  // namespace omf
