#include "calibration/runner.h"

#include <set>

namespace omf {

GraphRunner::GraphRunner(const Graph& graph, int threads, std::vector<Partition> partitions, WeightCache* weights)
    : GraphRunner(lower(graph, std::move(partitions)), threads, weights) {}

GraphRunner::GraphRunner(Lowered lowered, int threads, WeightCache* weights)
    : values_(std::move(lowered.values)),
      executable_(std::move(lowered.program), {.weights = weights}),
      sessions_(executable_, threads) {}

std::vector<Tensor> GraphRunner::run(const std::vector<Tensor>& inputs, int thread, const Watch& watch) {
  Session& session = sessions_[thread];
  if (!watch) return session.infer(inputs);
  const Program& program = session.program();
  session.set_inputs(inputs);
  for (const Port& port : program.inputs) watch(values_[port.tensor], session.data(port.tensor));
  session.run([&](size_t operation) {
    for (const TensorId id : program.operations[operation].outputs) watch(values_[id], session.data(id));
  });
  return session.outputs();
}

std::vector<Tensor> GraphRunner::run(const SampleSet& samples, size_t index, int thread, const Watch& watch) {
  const std::vector<Tensor> inputs = samples.load(index);
  return with_context(cat("sample ", samples.name(index)), [&] { return run(inputs, thread, watch); });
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
  for (const Node& node : graph.nodes) {
    for (size_t index = 0; index < node.outputs.size(); ++index)
      names[node.outputs[index]] = index == 0 ? node.name : cat(node.name, "#", index);
  }
  return names;
}

}  // namespace omf
