#pragma once

#include <map>
#include <optional>

#include "optimizer/graph.h"

namespace omf {

/// An axis whose length depends on the data. The tensor's shape gives its capacity.
struct CountedAxis {
  int64_t axis;
  ValueId count;  ///< An int64 scalar: how many indices, from the first on, are valid. The others are spare.
};

/// Tracks the tensors that have a counted axis. Computing on them at their capacity is only right as long as every
/// operator treats each index of that axis alone.
class RowCounts {
 public:
  /// Takes in the nodes added since the last call. Throws if one mixes valid elements with spare ones.
  void follow(const Graph& graph);
  /// Takes in the graph's last node unchecked, with a result that is counted as given. Requires follow() before it.
  void declare(const Graph& graph, const std::optional<CountedAxis>& counted);

  std::optional<CountedAxis> find(ValueId id) const;

 private:
  /// The axis of a node's result that the counted axes of its operands pass through to, if there is one.
  std::optional<int64_t> result_axis(const Graph& graph, const Node& node) const;

  std::map<ValueId, CountedAxis> counts_;
  size_t followed_ = 0;
};

[[noreturn]] void refuse_data_dependent();

}  // namespace omf
