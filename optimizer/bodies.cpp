#include "optimizer/bodies.h"

#include "optimizer/lower.h"

namespace omf {
namespace {

/// A graph keeps the bias of an integer layer in float, and lower() makes it integers.
Tensor bias_in_float(const Graph& graph, const Node& layer) {
  const Tensor& sums = *graph.constant(layer.inputs[Layer::kBias]);
  const Encoding& weights = graph.type(layer.inputs[Layer::kWeights]).encoding;
  const double input_scale = graph.type(layer.inputs[Layer::kInput]).encoding.scale();
  std::vector<float> values(sums.elements());
  for (int64_t channel = 0; channel < sums.elements(); ++channel)
    values[channel] = static_cast<float>(sums.data<int32_t>()[channel] * input_scale * weights.scale(channel));
  return Tensor::of_floats(sums.shape(), values);
}

}  // namespace

Graph graph_of(const Program& program) {
  Graph graph{.inputs = program.inputs, .outputs = program.outputs, .states = program.states};
  for (const TensorSlot& slot : program.tensors) graph.add_value({.type = slot.type, .constant = slot.constant});
  for (const Operation& operation : program.operations) {
    Node node{.op = operation.op, .inputs = operation.inputs, .outputs = operation.outputs, .name = operation.name};
    if (graph.is_integer_layer(node)) {
      const Tensor bias = bias_in_float(graph, node);
      node.inputs[Layer::kBias] = graph.add_value({.type = bias.type(), .constant = bias});
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

void change_bodies(Graph& graph, const std::function<void(const Node& owner, Graph& body)>& change) {
  for (Node& node : graph.nodes) {
    ControlFlow* flow = as_control_flow(node.op);
    if (flow == nullptr) continue;
    for (Body& body : flow->bodies) {
      Graph changed = graph_of(*body);
      with_context(node.name, [&] { change(node, changed); });
      body = std::make_shared<Program>(lower(changed).program);
    }
    // The last result is the bodies' arena, whose size has changed with them.
    graph.values[node.outputs.back()].type = infer_types(node.op, graph.operands(node.inputs)).back();
  }
}

}  // namespace omf
