#include "optimizer/row_counts.h"

namespace omf {

bool RowCounts::keeps_rows(const Graph& graph, const Node& node, ValueId count) const {
  const Shape& result = graph.shape(node.output());
  if (result.empty()) return false;
  // With room for one row, a reshape cannot tell the rows from any other axis of length 1.
  if (result[0] <= 1 && node.as<Reshape>() != nullptr) return false;

  for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
    const ValueId id = node.inputs[operand];
    if (id == kAbsent) continue;
    const SourceAxis along_rows = graph.source_axis(node, operand, 0);
    if (of(id) != kAbsent) {
      if (of(id) != count || along_rows != 0) return false;
    } else if (along_rows && result[0] > 1) {
      return false;  // It has a value for every row, valid or not, so the source model's shapes would not have matched.
    }
  }
  return true;
}

void RowCounts::follow(const Graph& graph) {
  while (followed_ < graph.nodes.size()) {
    const Node& node = graph.nodes[followed_++];
    const auto source = std::ranges::find_if(node.inputs, [&](ValueId id) { return of(id) != kAbsent; });
    if (source != node.inputs.end()) {
      if (!keeps_rows(graph, node, of(*source))) refuse_data_dependent();
      counts_[node.output()] = of(*source);
    } else if (node.as<NonMaxSuppression>() != nullptr) {
      counts_[node.outputs[0]] = node.outputs[1];
    }
  }
}

void refuse_data_dependent() {
  unsupported(
      "it depends on how many boxes NonMaxSuppression keeps; cut before it with --outputs and finish on the host");
}

}  // namespace omf
