#include "optimizer/lower.h"

#include "optimizer/memory_plan.h"
#include "optimizer/storage.h"

namespace omf {

Lowered lower(const Graph& graph, std::vector<Partition> partitions) {
  Lowered lowered;
  Program& program = lowered.program;
  const auto add_tensor = [&](ValueId id, const Value& value) {
    program.tensors.push_back({value.type, value.constant});
    lowered.values.push_back(id);
    return static_cast<TensorId>(program.tensors.size() - 1);
  };
  std::vector<TensorId> tensors(graph.values.size(), kAbsent);
  const auto tensor = [&](ValueId id) {
    if (id != kAbsent && tensors[id] == kAbsent) tensors[id] = add_tensor(id, graph.values[id]);
    return id == kAbsent ? kAbsent : tensors[id];
  };
  const auto integer_bias = [&](const Node& layer) {
    const ValueId id = layer.inputs[Layer::kBias];
    const Tensor bias = stored_as_accumulator(*graph.constant(id), graph.type(layer.inputs[Layer::kWeights]).encoding,
                                              graph.type(layer.inputs[Layer::kInput]).encoding.scale());
    return add_tensor(id, {bias.type(), bias});
  };

  const auto renumbered = [&](Port port) {
    port.tensor = tensor(port.tensor);
    port.row_count = tensor(port.row_count);
    return port;
  };
  for (const Port& port : graph.inputs) program.inputs.push_back(renumbered(port));
  for (const State& state : graph.states) {
    program.states.push_back({.name = state.name,
                              .input = tensor(state.input),
                              .output = tensor(state.output),
                              .initial = tensor(state.initial),
                              .output_name = state.output_name});
  }
  for (const Node& node : graph.nodes) {
    Operation operation{.op = node.op, .name = node.name, .cpu_reason = node.placement.reason};
    for (const ValueId id : node.inputs) {
      const bool is_integer_bias = operation.inputs.size() == Layer::kBias && graph.is_integer_layer(node);
      operation.inputs.push_back(is_integer_bias ? integer_bias(node) : tensor(id));
    }
    for (const ValueId id : node.outputs) operation.outputs.push_back(tensor(id));
    program.operations.push_back(std::move(operation));
  }
  for (const Port& port : graph.outputs) program.outputs.push_back(renumbered(port));

  if (partitions.empty())
    partitions.push_back({.device = Device::kCpu, .count = static_cast<uint32_t>(graph.nodes.size())});
  program.partitions = std::move(partitions);
  plan_memory(program);
  program.validate();
  return lowered;
}

}  // namespace omf
