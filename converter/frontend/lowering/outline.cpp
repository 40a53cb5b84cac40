#include "converter/frontend/lowering/outline.h"

#include <map>

#include "optimizer/lower.h"

namespace omf {

NodeList nodes_behind(const Builder& b, const ValueIds& results, int64_t first_node) {
  std::set<int64_t> positions;
  for (ValueIds waiting = results; !waiting.empty();) {
    const int64_t position = b.position(waiting.back());
    waiting.pop_back();
    if (position < first_node || !positions.insert(position).second) continue;
    const ValueIds& inputs = b.graph().nodes[position].inputs;
    waiting.insert(waiting.end(), inputs.begin(), inputs.end());
  }
  NodeList nodes;
  for (const int64_t position : positions) nodes.push_back(&b.graph().nodes[position]);
  return nodes;
}

bool may_fail(const Graph& graph, const Node& node) {
  for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
    const ValueId id = node.inputs[operand];
    if (node.role(operand) == OperandRole::kIndices && id != kAbsent && graph.constant(id) == nullptr) return true;
  }
  return !bodies_of(node.op).empty();
}

bool are_harmless(const Graph& graph, const NodeList& nodes, int64_t times) {
  // In multiply-accumulates and elements written: about a tenth of a millisecond on a phone.
  constexpr double kMostIdleWork = 1 << 20;
  // What starting a kernel costs, in the same units.
  constexpr int64_t kWorkPerNode = 256;
  double work = 0;
  for (const Node* node : nodes) {
    if (may_fail(graph, *node)) return false;
    work +=
        static_cast<double>(kWorkPerNode + graph.multiply_accumulates(*node) + graph.type(node->output()).elements());
  }
  return work * static_cast<double>(times) <= kMostIdleWork;
}

void add_outer_values(const Graph& graph, const NodeList& nodes, const ValueIds& results, std::set<ValueId>& values) {
  std::set<ValueId> own{kAbsent};
  const auto read = [&](ValueId id) {
    if (!own.contains(id) && graph.constant(id) == nullptr) values.insert(id);
  };
  for (const Node* node : nodes) {
    std::ranges::for_each(node->inputs, read);
    own.insert(node->outputs.begin(), node->outputs.end());
  }
  std::ranges::for_each(results, read);
}

Body make_body(const Graph& graph, const NodeList& nodes, const ValueIds& inputs, const ValueIds& results) {
  // The body gets ids of its own, so that its cost does not grow with the outer graph.
  Graph body;
  std::map<ValueId, ValueId> copies{{kAbsent, kAbsent}};
  const auto copy_of = [&](ValueId id) {
    if (!copies.contains(id)) copies[id] = body.add_value(graph.values[id]);
    return copies[id];
  };
  for (const ValueId id : inputs) body.inputs.push_back({.tensor = copy_of(id)});
  for (const Node* node : nodes) {
    Node& copy = body.nodes.emplace_back(*node);
    std::ranges::transform(copy.inputs, copy.inputs.begin(), copy_of);
    std::ranges::transform(copy.outputs, copy.outputs.begin(), copy_of);
  }
  for (const ValueId id : results) {
    const Tensor* known = graph.constant(id);
    const bool is_compact = known != nullptr && !known->type().encoding.plain();
    const ValueId port = is_compact ? body.add_value({known->type().decoded(), known->decoded()}) : copy_of(id);
    body.outputs.push_back({.tensor = port});
  }
  return std::make_shared<Program>(lower(body).program);
}

}  // namespace omf
