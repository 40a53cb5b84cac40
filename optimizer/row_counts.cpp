#include "optimizer/row_counts.h"

namespace omf {

bool RowCounts::keeps_rows(const Graph& graph, const Node& node, ValueId count) const {
  const Shape& result = graph.shape(node.output());
  const auto counted = [&](ValueId id) {
    return of(id) == count && !result.empty() && graph.shape(id)[0] == result[0];
  };
  if (node.as<Unary>() != nullptr || node.as<Cast>() != nullptr || node.as<Convert>() != nullptr ||
      node.as<Binary>() != nullptr || node.as<Where>() != nullptr) {
    return std::ranges::all_of(node.inputs, [&](ValueId id) {
      const bool has_rows = graph.shape(id).size() == result.size();
      return of(id) == kAbsent ? !has_rows || graph.shape(id)[0] == 1 : has_rows && counted(id);
    });
  }
  if (const auto* gather = node.as<Gather>()) {
    const size_t rows_from = gather->axis == 0 ? 1 : 0;
    return counted(node.inputs[rows_from]) && of(node.inputs[1 - rows_from]) == kAbsent;
  }
  if (const auto* gather = node.as<GatherND>()) {
    return gather->batch_axes == 0 && of(node.inputs[0]) == kAbsent && counted(node.inputs[1]) &&
           graph.type(node.inputs[1]).rank() > 1;
  }
  const bool spares_first_axis = (node.as<Slice>() != nullptr && node.as<Slice>()->steps[0] == 1) ||
                                 node.as<Reshape>() != nullptr ||
                                 (node.as<Transpose>() != nullptr && node.as<Transpose>()->order[0] == 0) ||
                                 (node.as<Concat>() != nullptr && node.as<Concat>()->axis > 0) ||
                                 (node.as<Reduce>() != nullptr && node.as<Reduce>()->axes.first > 0);
  // With a capacity of one, the rows cannot be told from any other axis of length 1.
  return spares_first_axis && std::ranges::all_of(node.inputs, counted) && result[0] > 1;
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
