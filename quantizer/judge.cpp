#include "quantizer/judge.h"

#include <numeric>
#include <set>

#include "calibration/metrics/metrics.h"
#include "calibration/runner.h"
#include "optimizer/partition.h"
#include "runtime-lite/weight_cache.h"

namespace omf {
namespace {

/// The part of a changed graph that no longer computes what `original` does.
Graph changed_part(const Graph& changed, const Graph& original) {
  std::vector<bool> differs(changed.values.size());
  std::fill(differs.begin() + std::ssize(original.values), differs.end(), true);
  const auto any_differs = [&](const std::vector<ValueId>& ids) {
    return std::ranges::any_of(ids, [&](ValueId id) { return id != kAbsent && differs[id]; });
  };
  std::vector<const Node*> nodes;
  for (const Node& node : changed.nodes) {
    if (!any_differs(node.inputs) && !any_differs(node.outputs)) continue;
    nodes.push_back(&node);
    for (const ValueId id : node.outputs) differs[id] = true;
  }
  std::vector<ValueId> outputs;
  for (const Port& port : changed.outputs) outputs.push_back(port.tensor);
  return extract(changed, nodes, outputs);
}

/// The last layers in front of class probabilities. A confident softmax hides nearly all of their error.
std::vector<std::string> logit_layers(const Graph& graph) {
  std::vector<std::string> names;
  for (const Port& port : graph.outputs) {
    ValueId id = port.tensor;
    bool squashed = false;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend() && holds_class_scores(graph.type(id)); ++node) {
      if (node->output() != id) continue;
      if (node->is_layer() && squashed) names.push_back(node->name);
      if (node->is_layer()) break;
      squashed |= node->as<Softmax>() != nullptr || node->is(UnaryKind::kExp);
      id = node->inputs[0];
    }
  }
  return names;
}

Graph with_outputs(Graph graph, const std::vector<std::string>& layers) {
  for (const std::string& name : layers) {
    const auto layer =
        std::ranges::find_if(graph.nodes, [&](const Node& node) { return node.is_layer() && node.name == name; });
    // Equal layers may have been merged, and then an output stands in.
    graph.outputs.push_back({name, layer != graph.nodes.end() ? layer->output() : graph.outputs.front().tensor});
  }
  return graph;
}

struct Trial {
  std::vector<ValueId> inputs;
  std::unique_ptr<Executable> executable;
};

size_t affordable_samples(const Graph& graph, size_t trials) {
  constexpr double kEffortBudget = 6e11;
  double effort = 1;
  for (const Node& node : graph.nodes) effort += float_effort(graph, node);
  return static_cast<size_t>(std::clamp(kEffortBudget / (effort / 2 * static_cast<double>(trials)), 4.0, 32.0));
}

}  // namespace

Judge::Judge(const Graph& reference, SampleSet samples, const Soc& soc, const Workers& workers)
    : samples_(std::move(samples)),
      soc_(soc),
      workers_(workers),
      real_outputs_(reference.outputs.size()),
      logits_(logit_layers(reference)),
      reference_(with_outputs(reference, logits_)) {
  constexpr int64_t kKeptBytes = 64 << 20;
  int64_t bytes = 1;
  for (const Port& port : reference.outputs) bytes += reference.type(port.tensor).bytes();
  expected_.resize(std::min<size_t>(samples_.size(), kKeptBytes / bytes));
  GraphRunner runner(reference_, workers.threads);
  workers.for_each("", expected_.size(),
                   [&](size_t sample, int thread) { expected_[sample] = runner.run(samples_, sample, thread); });
}

Loss Judge::operator()(Graph quantized) const {
  std::vector<Partition> partitions = partition(quantized, soc_);
  quantized = with_outputs(std::move(quantized), logits_);
  GraphRunner runner(quantized, workers_.threads, std::move(partitions));
  std::optional<GraphRunner> reference;
  if (expected_.size() < samples_.size()) reference.emplace(reference_, workers_.threads);
  std::vector<double> losses(quantized.outputs.size());
  workers_.in_order("judging", samples_.size(), [&](size_t sample, int thread) {
    const std::vector<Tensor> expected =
        sample < expected_.size() ? expected_[sample] : reference->run(samples_, sample, thread);
    std::vector<double> cosines;
    for (const Tensor& output : runner.run(samples_, sample, thread))
      cosines.push_back(difference(output, expected[cosines.size()]).cosine);
    return [&, cosines] {
      for (size_t output = 0; output < losses.size(); ++output)
        losses[output] += (1 - cosines[output]) / static_cast<double>(samples_.size());
    };
  });
  return {std::ranges::max(std::span(losses).first(real_outputs_)), std::accumulate(losses.begin(), losses.end(), 0.0)};
}

std::vector<double> trial_losses(const Graph& graph, const std::vector<QuantPlan>& plans, const SampleSet& samples,
                                 const Workers& workers) {
  if (plans.empty()) return {};
  WeightCache weights;
  GraphRunner runner(graph, workers.threads, {}, &weights);
  std::vector<Trial> trials(plans.size());
  workers.for_each("", plans.size(), [&](size_t index, int) {
    const Graph part = changed_part(apply_plan(graph, plans[index]), graph);
    for (const Port& port : part.inputs) trials[index].inputs.push_back(port.tensor);
    trials[index].executable = std::make_unique<Executable>(lower(part).program, LoadOptions{.weights = &weights});
  });
  std::set<ValueId> kept;
  for (const Trial& trial : trials) kept.insert(trial.inputs.begin(), trial.inputs.end());
  for (const Port& port : graph.outputs) kept.insert(port.tensor);

  // One sample's tensors are kept at a time, and the threads share the trials.
  const SampleSet used = samples.spread(affordable_samples(graph, plans.size()));
  std::vector<double> losses(plans.size());
  for (size_t sample = 0; sample < used.size(); ++sample) {
    std::map<ValueId, Tensor> tensors;
    runner.run(used, sample, 0, [&](ValueId id, const uint8_t* data) {
      if (kept.contains(id)) tensors[id] = Tensor::copy_of(graph.type(id), data);
    });
    workers.for_each("", trials.size(), [&](size_t index, int) {
      std::vector<Tensor> inputs;
      for (const ValueId id : trials[index].inputs) inputs.push_back(tensors.at(id));
      const std::vector<Tensor> outputs = Session(*trials[index].executable).infer(inputs);
      for (size_t output = 0; output < outputs.size(); ++output) {
        const auto expected = tensors.find(graph.outputs[output].tensor);
        if (expected != tensors.end())
          losses[index] +=
              (1 - difference(outputs[output], expected->second).cosine) / static_cast<double>(used.size());
      }
    });
    if (workers.progress) workers.progress("measuring sensitivity", sample + 1, used.size());
  }
  return losses;
}

double float_effort(const Graph& graph, const Node& node) {
  // Moving a value through memory takes as long as several multiply-accumulates.
  constexpr int64_t kPerElement = 8;
  int64_t elements = graph.type(node.output()).elements();
  for (const ValueId id : node.inputs) elements += id == kAbsent ? 0 : graph.type(id).elements();
  return static_cast<double>(graph.multiply_accumulates(node) + kPerElement * elements);
}

}  // namespace omf
