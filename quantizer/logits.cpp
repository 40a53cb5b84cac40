#include "quantizer/logits.h"

#include <algorithm>
#include <map>

#include "calibration/metrics/metrics.h"

namespace omf {
namespace {

std::optional<std::string> logit_layer(const Graph& graph, const std::map<ValueId, const Node*>& producers,
                                       ValueId id) {
  bool is_hidden = false;
  while (producers.contains(id)) {
    const TensorType& type = graph.type(id);
    const bool holds_class_numbers = !holds_floats(type);
    if (!holds_class_numbers && !holds_class_scores(type)) break;
    const Node& node = *producers.at(id);
    if (node.is_layer()) return is_hidden ? std::optional(node.name) : std::nullopt;
    // Some exporters spell a softmax out, starting with its Exp.
    if (holds_class_numbers || node.as<Softmax>() != nullptr || node.is(UnaryKind::kExp)) is_hidden = true;
    id = node.inputs[0];
  }
  return std::nullopt;
}

ValueId result_of(const Graph& graph, const std::string& layer, ValueId stand_in) {
  const auto found =
      std::ranges::find_if(graph.nodes, [&](const Node& node) { return node.is_layer() && node.name == layer; });
  // Quantization may have merged it with an equal layer.
  return found != graph.nodes.end() ? found->output() : stand_in;
}

}  // namespace

Logits::Logits(const Graph& graph) {
  std::map<ValueId, const Node*> producers;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) producers[id] = &node;
  }
  layers_.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) layers_.push_back(logit_layer(graph, producers, port.tensor));
}

Graph Logits::added_to(Graph graph) const {
  for (size_t output = 0; output < layers_.size(); ++output) {
    if (!layers_[output]) continue;
    const ValueId logits = result_of(graph, *layers_[output], graph.outputs[output].tensor);
    graph.outputs.push_back({.name = *layers_[output], .tensor = logits});
  }
  return graph;
}

Graph Logits::substituted_in(Graph graph) const {
  for (size_t output = 0; output < layers_.size(); ++output) {
    if (!layers_[output]) continue;
    const ValueId logits = result_of(graph, *layers_[output], graph.outputs[output].tensor);
    graph.outputs[output] = {.name = *layers_[output], .tensor = logits};
  }
  return graph;
}

}  // namespace omf
