#include "quantizer/float_part.h"

#include <algorithm>
#include <set>

#include "optimizer/lower.h"
#include "runtime-lite/session.h"

namespace omf {
namespace {

bool is_float_layer(const Graph& graph, const Node& node) {
  return node.is_layer() && graph.type(node.inputs[Layer::kWeights]).encoding.plain();
}

bool is_float_link(const Graph& graph, const Node& node) {
  const auto is_rounded = [&](ValueId id) { return id != kAbsent && graph.type(id).is_quantized(); };
  return !node.is_layer() && std::ranges::none_of(node.inputs, is_rounded) && !is_rounded(node.output());
}

/// The float layers, and the float nodes that lead from one of them to another or to an output.
std::vector<const Node*> nodes_of_float_part(const Graph& graph) {
  std::set<ValueId> reached;
  std::vector<const Node*> downstream;
  for (const Node& node : graph.nodes) {
    const bool follows = std::ranges::any_of(node.inputs, [&](ValueId id) { return reached.contains(id); });
    if (!is_float_layer(graph, node) && !(follows && is_float_link(graph, node))) continue;
    downstream.push_back(&node);
    reached.insert(node.outputs.begin(), node.outputs.end());
  }
  std::set<ValueId> needed;
  for (const Port& port : graph.outputs) needed.insert(port.tensor);
  std::vector<const Node*> nodes;
  for (auto node = downstream.rbegin(); node != downstream.rend(); ++node) {
    const bool leads_on = std::ranges::any_of((*node)->outputs, [&](ValueId id) { return needed.contains(id); });
    if (!leads_on && !(*node)->is_layer()) continue;
    nodes.push_back(*node);
    needed.insert((*node)->inputs.begin(), (*node)->inputs.end());
  }
  std::ranges::reverse(nodes);
  return nodes;
}

/// The results of `nodes` that anything else reads, or that the model rounds itself.
std::vector<ValueId> results_of_float_part(const Graph& graph, const std::vector<const Node*>& nodes) {
  std::vector<int> other_uses = graph.use_counts();
  for (const Node* node : nodes) {
    for (const ValueId id : node->inputs) {
      if (id != kAbsent) --other_uses[id];
    }
  }
  std::vector<ValueId> results;
  for (const Node* node : nodes) {
    std::ranges::copy_if(node->outputs, std::back_inserter(results),
                         [&](ValueId id) { return other_uses[id] > 0 || graph.type(id).is_quantized(); });
  }
  return results;
}

/// The outputs of a graph on other samples.
class ComputedSource final : public SampleSource {
 public:
  ComputedSource(const Graph& graph, SampleSet samples)
      : executable_(lower(graph).program), samples_(std::move(samples)) {}

  size_t size() const override { return samples_.size(); }
  std::string name(size_t index) const override { return samples_.name(index); }
  std::string stem(size_t index) const override { return samples_.stem(index); }
  std::vector<Tensor> load(size_t index) const override {
    const std::vector<Tensor> inputs = samples_.load(index);
    std::vector<Tensor> results = with_context(name(index), [&] { return Session(executable_).infer(inputs); });
    for (Tensor& result : results) result = result.decoded();
    return results;
  }

 private:
  Executable executable_;
  SampleSet samples_;
};

}  // namespace

bool has_float_layers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) { return is_float_layer(graph, node); });
}

FloatPart::FloatPart(const Graph& whole) : feeder_(whole) {
  const std::vector<const Node*> nodes = nodes_of_float_part(whole);
  part_ = extract(whole, nodes, results_of_float_part(whole, nodes));
  const std::vector<std::string> names = tensor_names(whole);
  for (std::vector<Port>* ports : {&part_.inputs, &part_.outputs}) {
    for (Port& port : *ports) {
      port.name = names[port.tensor];
      part_.values[port.tensor].type = whole.type(port.tensor).decoded();
    }
  }
  feeder_.outputs = part_.inputs;
  feeder_.remove_dead_nodes();
}

SampleSet FloatPart::inputs_from(const SampleSet& samples) const {
  return SampleSet(std::make_shared<ComputedSource>(feeder_, samples));
}

std::vector<std::string> FloatPart::inner_inputs() const {
  std::vector<std::string> names;
  for (const Port& port : part_.inputs) {
    if (std::ranges::count(feeder_.inputs, port.tensor, &Port::tensor) == 0) names.push_back(port.name);
  }
  return names;
}

}  // namespace omf
