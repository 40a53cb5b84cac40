#include "optimizer/rewriter.h"

#include <numeric>
#include <utility>

namespace omf {

void Rewriter::absorb(const Node& earlier) {
  constexpr size_t kMostOrigins = 64;  // Keeps the fusion of a long chain linear.
  std::vector<Origin> origins = earlier.origins;
  for (Origin& origin : label_.origins) {
    if (origins.size() < kMostOrigins && std::ranges::find(origins, origin) == origins.end())
      origins.push_back(std::move(origin));
  }
  label_.origins = std::move(origins);
  label_.name = earlier.name;
  label_.placement = earlier.placement;
}

ValueId Rewriter::rebuild(const Node& node, const Op& op, std::vector<ValueId> inputs) {
  return add(op, std::move(inputs), type(node.output()).encoding);
}

ValueId Rewriter::keep(const Node& node) {
  append(node);
  return node.output();
}

void Rewriter::inherit_uses(ValueId replaced, ValueId replacement, ValueId first_new) {
  const int inherited = uses(replaced);
  uses_.resize(graph_.values.size());
  // An existing value loses the replaced node as a reader.
  uses_[replacement] += replacement < first_new ? inherited - 1 : inherited;
  // Later rules look through a view of a new value, which is then shared as widely as the view.
  const Node* view = producer(replacement);
  const bool views_new_value = view != nullptr && view->inputs.size() == 1 && view->inputs[0] >= first_new;
  if (views_new_value) uses_[view->inputs[0]] = inherited;
}

bool rewrite(Graph& graph, const Rule& rule) {
  Rewriter rewriter(graph);
  std::vector<ValueId> current(graph.values.size());
  std::iota(current.begin(), current.end(), 0);
  const auto update = [&](ValueId& id) {
    if (id != kAbsent) id = current[id];
  };
  bool changed = false;
  for (Node& node : std::exchange(graph.nodes, {})) {
    std::ranges::for_each(node.inputs, update);
    rewriter.attribute_to(node);
    const auto first_new = static_cast<ValueId>(graph.values.size());
    const ValueId replacement = with_context(node.name, [&] { return rule(rewriter, node); });
    if (replacement != kAbsent && replacement != node.output()) {
      ensure(graph.type(replacement).decoded() == graph.type(node.output()).decoded(), "a rewrite changed the type of ",
             node.name);
      rewriter.inherit_uses(node.output(), replacement, first_new);
      current[node.output()] = replacement;
      changed = true;
    }
    // A replaced node stays for its other results, if they are used.
    const bool needed = replacement == kAbsent || node.outputs.size() > 1;
    if (needed && rewriter.producer(node.output()) == nullptr) rewriter.append(std::move(node));
  }
  for (Port& port : graph.outputs) {
    update(port.tensor);
    update(port.row_count);
  }
  for (State& state : graph.states) update(state.output);
  graph.remove_dead_nodes();
  ensure_passes("invalid graph after a rewrite", [&] { graph.verify(); });
  return changed;
}

}  // namespace omf
