#include "optimizer/graph.h"

#include <algorithm>
#include <set>

namespace omf {

Operands Graph::operands(const std::vector<ValueId>& ids) const {
  std::vector<const TensorType*> types;
  types.reserve(ids.size());
  for (const ValueId id : ids) types.push_back(id == kAbsent ? nullptr : &type(id));
  return Operands(std::move(types));
}

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<int> Graph::use_counts() const {
  std::vector<int> uses(values.size());
  const auto use = [&](ValueId id) {
    if (id != kAbsent) ++uses[id];
  };
  for (const Node& node : nodes) std::for_each(node.inputs.begin(), node.inputs.end(), use);
  for (const Port& port : outputs) {
    use(port.tensor);
    use(port.row_count);
  }
  for (const State& state : states) {
    use(state.output);
    use(state.initial);
  }
  return uses;
}

Types Graph::input_types() const {
  Types types;
  for (const Port& port : inputs) types.push_back(type(port.tensor));
  return types;
}

void Graph::remove_dead_nodes() {
  std::vector<int> uses = use_counts();
  std::deque<Node> live;
  for (; !nodes.empty(); nodes.pop_back()) {
    Node& node = nodes.back();
    if (std::ranges::any_of(node.outputs, [&](ValueId id) { return uses[id] > 0; })) {
      live.push_front(std::move(node));
      continue;
    }
    for (const ValueId id : node.inputs) {
      if (id != kAbsent) --uses[id];
    }
  }
  nodes = std::move(live);
  folded_nodes.clear();
  for (size_t id = 0; id < values.size(); ++id) {
    if (uses[id] == 0) values[id].constant = {};
  }
}

void Graph::verify() const {
  std::vector<bool> defined(values.size());
  const auto define = [&](ValueId id) {
    require(!defined[id] && constant(id) == nullptr, "a value is defined twice");
    defined[id] = true;
  };
  const auto use = [&](ValueId id) {
    require(id == kAbsent || defined[id] || constant(id) != nullptr, "a value is used before it is defined");
  };
  for (const Port& port : inputs) define(port.tensor);
  for (const State& state : states) define(state.input);
  for (const Node& node : nodes) {
    with_context(node.name, [&] {
      std::ranges::for_each(node.inputs, use);
      std::ranges::for_each(node.outputs, define);
      Types results;
      for (const ValueId id : node.outputs) results.push_back(type(id));
      check_types(node.op, operands(node.inputs), results);
    });
  }
  for (const Port& port : outputs) {
    use(port.tensor);
    use(port.row_count);
  }
  for (const State& state : states) {
    use(state.output);
    // A cache may grow. Whether a range allows for that is checked in the program.
    require(type(state.output).with_shape({}) == type(state.input).with_shape({}), "a state changes its type");
  }
}

Graph extract(const Graph& graph, const std::vector<const Node*>& nodes, const std::vector<ValueId>& outputs) {
  Graph part{graph.values};
  std::set<ValueId> known{kAbsent};
  const auto need = [&](ValueId id) {
    if (graph.constant(id) == nullptr && known.insert(id).second) part.inputs.push_back({"", id});
  };
  for (const Node* node : nodes) {
    std::ranges::for_each(node->inputs, need);
    known.insert(node->outputs.begin(), node->outputs.end());
    part.nodes.push_back(*node);
  }
  for (const ValueId id : outputs) {
    need(id);
    part.outputs.push_back({"", id});
  }
  return part;
}

std::vector<std::string> tensor_names(const Graph& graph) {
  std::vector<std::string> names(graph.values.size());
  for (const Port& port : graph.inputs) names[port.tensor] = port.name;
  for (const State& state : graph.states) names[state.input] = state.name;
  for (const Node& node : graph.nodes) {
    for (size_t index = 0; index < node.outputs.size(); ++index)
      names[node.outputs[index]] = index == 0 ? node.name : cat(node.name, "#", index);
  }
  return names;
}

}  // namespace omf
