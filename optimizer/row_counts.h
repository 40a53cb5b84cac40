#pragma once

#include <map>

#include "optimizer/graph.h"

namespace omf {

/// Tracks the tensors whose first axis has a length that depends on the data: they have a fixed capacity, and a count
/// of valid rows. That is only right as long as every operator treats each row alone.
class RowCounts {
 public:
  /// Takes in the nodes added since the last call. Throws if one mixes valid rows with spare ones.
  void follow(const Graph& graph);
  /// The value that counts the rows of `id`, or kAbsent if all are valid.
  ValueId of(ValueId id) const { return counts_.contains(id) ? counts_.at(id) : kAbsent; }

 private:
  bool keeps_rows(const Graph& graph, const Node& node, ValueId count) const;

  std::map<ValueId, ValueId> counts_;
  size_t followed_ = 0;
};

[[noreturn]] void refuse_data_dependent();

}  // namespace omf
