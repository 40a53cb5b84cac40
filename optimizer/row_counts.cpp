#include "optimizer/row_counts.h"

#include <algorithm>

namespace omf {

std::optional<CountedAxis> RowCounts::find(ValueId id) const {
  const auto found = counts_.find(id);
  return found == counts_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int64_t> RowCounts::result_axis(const Graph& graph, const Node& node) const {
  const Shape& result = graph.shape(node.output());
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    // With room for one element, a reshape cannot tell the counted axis from any other of length 1.
    bool passes = result[axis] > 1 || node.as<Reshape>() == nullptr;
    for (size_t operand = 0; passes && operand < node.inputs.size(); ++operand) {
      if (node.inputs[operand] == kAbsent) continue;
      const SourceAxis source = graph.source_axis(node, operand, axis);
      const std::optional<CountedAxis> counted = find(node.inputs[operand]);
      // An operand with a value for every index, valid or not, would not have matched in the source model.
      passes = counted ? source == counted->axis : !source || result[axis] <= 1;
    }
    if (passes) return axis;
  }
  return std::nullopt;
}

void RowCounts::follow(const Graph& graph) {
  while (followed_ < graph.nodes.size()) {
    const Node& node = graph.nodes[followed_++];
    // The source model only runs where counts that meet are equal, so the first stands for all.
    const auto source = std::ranges::find_if(node.inputs, [&](ValueId id) { return counts_.contains(id); });
    if (source == node.inputs.end()) {
      if (node.as<NonMaxSuppression>() != nullptr) counts_[node.outputs[0]] = {.axis = 0, .count = node.outputs[1]};
      continue;
    }
    const std::optional<int64_t> axis = result_axis(graph, node);
    if (!axis) {
      followed_ = graph.nodes.size();  // The rest belongs to the same source node, and is no fault of the next.
      refuse_data_dependent();
    }
    counts_[node.output()] = {.axis = *axis, .count = counts_.at(*source).count};
  }
}

void RowCounts::declare(const Graph& graph, const std::optional<CountedAxis>& counted) {
  ensure(++followed_ == graph.nodes.size(), "nodes were added without being followed");
  if (counted) counts_[graph.nodes.back().output()] = *counted;
}

void refuse_data_dependent() {
  unsupported(
      "it mixes elements along an axis whose length depends on the data, as after NonMaxSuppression or NonZero; cut "
      "before it with --outputs and finish on the host");
}

}  // namespace omf
