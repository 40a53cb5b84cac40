#include "quantizer/prune/remove_channels.h"

#include <algorithm>

#include "quantizer/fitting/weight_trials.h"

namespace omf {
namespace {

/// Keeps only some indices on one axis of a constant operand.
void cut_constant(Graph& graph, Node& node, size_t operand, int64_t axis, const std::vector<int64_t>& kept) {
  const Tensor whole = graph.constant(node.inputs[operand])->decoded();
  const AxisSplit split(whole.shape(), axis);
  const int64_t slice_bytes = split.inner * whole.type().element_bytes();
  TensorType type = whole.type();
  type.shape[axis] = std::ssize(kept);
  const auto fill = [&](uint8_t* out) {
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      for (const int64_t index : kept) {
        out = std::copy_n(whole.data<uint8_t>() + (outer * split.length + index) * slice_bytes, slice_bytes, out);
      }
    }
  };
  set_constant(graph, node, operand, {type, Bytes::create(type.bytes(), fill)});
}

void cut_layer_results(Graph& graph, Node& layer, bool is_depthwise, const std::vector<int64_t>& kept) {
  for (const size_t operand : {Layer::kWeights, Layer::kBias, Layer::kSlope, Layer::kGain, Layer::kShift}) {
    if (layer.input(operand) != kAbsent) cut_constant(graph, layer, operand, /*axis=*/0, kept);
  }
  if (is_depthwise) std::get<Conv2d>(layer.op).groups = std::ssize(kept);
}

/// Some operators spell out the shape of their result.
void set_result_shape(Op& op, const Shape& shape) {
  const auto set = [&](auto& typed) {
    if constexpr (requires { typed.shape = shape; }) typed.shape = shape;
  };
  std::visit(set, op);
}

}  // namespace

Graph remove_channels(const Graph& graph, const ChannelGroups& groups, const ChannelSelection& selection) {
  Graph smaller = graph;
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& original = graph.nodes[position];
    Node& node = smaller.nodes[position];
    const bool is_dense = is_dense_layer(graph, original);
    if (is_dense && groups.axes[node.inputs[Layer::kInput]]) {
      cut_constant(smaller, node, Layer::kWeights, graph.type(original.inputs[Layer::kWeights]).rank() - 1,
                   groups.kept_indices(node.inputs[Layer::kInput], selection));
    }

    const std::optional<ChannelAxis>& channels = groups.axes[node.output()];
    if (!channels) continue;
    const std::vector<int64_t> kept = groups.kept_indices(node.output(), selection);
    Shape& shape = smaller.values[node.output()].type.shape;
    shape[channels->axis] = std::ssize(kept);
    if (node.is_layer()) {
      cut_layer_results(smaller, node, !is_dense, kept);
      continue;
    }
    set_result_shape(node.op, shape);
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (graph.constant(original.inputs[operand]) == nullptr) continue;
      const SourceAxis source = graph.source_axis(original, operand, channels->axis);
      if (source) cut_constant(smaller, node, operand, *source, kept);
    }
  }
  smaller.verify();
  return smaller;
}

}  // namespace omf
