#include "quantizer/recipe/loss.h"

#include <algorithm>
#include <map>
#include <span>

#include "calibration/metrics/mean_loss.h"
#include "calibration/metrics/metrics.h"
#include "optimizer/partition.h"

namespace omf {
namespace {

/// The reference's outputs are kept up to this size, and computed again for each measurement beyond it.
constexpr int64_t kKeptOutputBytes = 64 << 20;

/// The last layers in front of class probabilities. A confident softmax hides nearly all of their error.
std::vector<std::string> find_logit_layers(const Graph& graph) {
  std::map<ValueId, const Node*> producers;
  for (const Node& node : graph.nodes) producers[node.output()] = &node;

  std::vector<std::string> layers;
  for (const Port& port : graph.outputs) {
    bool passed_softmax = false;
    ValueId id = port.tensor;
    while (producers.contains(id) && holds_class_scores(graph.type(id))) {
      const Node& node = *producers.at(id);
      if (node.is_layer()) {
        if (passed_softmax) layers.push_back(node.name);
        break;
      }
      // Some exporters spell a softmax out, starting with its Exp.
      if (node.as<Softmax>() != nullptr || node.is(UnaryKind::kExp)) passed_softmax = true;
      id = node.inputs[0];
    }
  }
  return layers;
}

/// The graph with the results of some layers as further outputs.
Graph with_outputs(Graph graph, const std::vector<std::string>& layers) {
  for (const std::string& name : layers) {
    const auto layer =
        std::ranges::find_if(graph.nodes, [&](const Node& node) { return node.is_layer() && node.name == name; });
    // Equal layers may have been merged, and then an output stands in.
    const ValueId result = layer != graph.nodes.end() ? layer->output() : graph.outputs.front().tensor;
    graph.outputs.push_back({.name = name, .tensor = result});
  }
  return graph;
}

}  // namespace

LossMeter::LossMeter(const Graph& reference, SampleSet samples, const Soc& soc, const Workers& workers)
    : soc_(soc),
      threads_(workers.threads),
      logit_layers_(find_logit_layers(reference)),
      evaluator_(std::move(samples), graph_predictor(with_outputs(reference, logit_layers_), threads_), workers,
                 kKeptOutputBytes) {}

Loss LossMeter::measure(Graph quantized) {
  const size_t model_outputs = quantized.outputs.size();
  std::vector<Partition> partitions = partition(quantized, soc_);
  const Predictor candidate =
      graph_predictor(with_outputs(std::move(quantized), logit_layers_), threads_, std::move(partitions));
  MeanLoss loss;
  evaluator_.evaluate("measuring the loss", candidate, {&loss});
  const std::vector<double> per_output = loss.per_output();
  return {.worst = std::ranges::max(std::span(per_output).first(model_outputs)), .total = loss.total()};
}

}  // namespace omf
