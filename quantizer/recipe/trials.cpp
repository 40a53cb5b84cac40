#include "quantizer/recipe/trials.h"

#include <algorithm>
#include <map>
#include <memory>

#include "calibration/metrics/evaluator.h"
#include "calibration/runner.h"
#include "quantizer/recipe/loss.h"
#include "runtime-lite/weight_cache.h"

namespace omf {
namespace {

/// The part of a changed graph that no longer computes what `original` does. Its inputs are values of `original`.
Graph changed_part(const Graph& changed, const Graph& original) {
  // Rewrites only add values, so the new ones are those at the end.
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
  outputs.reserve(changed.outputs.size());
  for (const Port& port : changed.outputs) outputs.push_back(port.tensor);
  return extract(changed, nodes, outputs);
}

/// The changed part of a graph, ready to run.
struct TrialProgram {
  std::vector<ValueId> inputs;  ///< In the float graph.
  std::unique_ptr<Executable> executable;
};

/// Runs the float graph, and gives its outputs followed by the tensors that the trials start from.
class TrialReference {
 public:
  TrialReference(const Graph& graph, const std::vector<TrialProgram>& trials, WeightCache& weights)
      : graph_(graph), runner_(graph, /*threads=*/1, /*partitions=*/{}, &weights) {
    for (const TrialProgram& trial : trials) {
      for (const ValueId id : trial.inputs) positions_.try_emplace(id, graph.outputs.size() + positions_.size());
    }
  }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) {
    std::vector<Tensor> tensors(graph_.outputs.size() + positions_.size());
    const std::vector<Tensor> outputs = runner_.run(inputs, /*thread=*/0, [&](ValueId id, const uint8_t* data) {
      if (positions_.contains(id)) tensors[positions_.at(id)] = Tensor::copy_of(graph_.type(id), data);
    });
    std::ranges::copy(outputs, tensors.begin());
    return tensors;
  }

  /// Picks the inputs of a trial from what run() gave.
  std::vector<Tensor> inputs_of(const TrialProgram& trial, const std::vector<Tensor>& tensors) const {
    std::vector<Tensor> inputs;
    inputs.reserve(trial.inputs.size());
    for (const ValueId id : trial.inputs) inputs.push_back(tensors[positions_.at(id)]);
    return inputs;
  }

 private:
  const Graph& graph_;
  GraphRunner runner_;
  std::map<ValueId, size_t> positions_;
};

size_t samples_for_trials(const Graph& graph, size_t trials) {
  // In multiply-accumulates: some tens of seconds on one core.
  constexpr double kEffortBudget = 6e11;
  // Trials only have to rank the parts, which a handful of samples does roughly and a few dozen do well.
  constexpr double kFewestSamples = 4;
  constexpr double kMostSamples = 32;
  // On average, a trial runs the second half of the graph.
  const double effort_per_sample = float_effort(graph) / 2 * static_cast<double>(trials);
  return static_cast<size_t>(std::clamp(kEffortBudget / effort_per_sample, kFewestSamples, kMostSamples));
}

/// `wanted`, or fewer for a very large graph, since each trial holds a copy of much of it.
size_t affordable_trials(const Graph& graph, size_t wanted) {
  // Ordinary mobile networks have fewer nodes than this.
  constexpr size_t kNodesAtFullCount = 500;
  constexpr size_t kFewestTrials = 4;
  return std::clamp(wanted * kNodesAtFullCount / (graph.nodes.size() + 1), kFewestTrials, wanted);
}

}  // namespace

std::vector<double> trial_losses(const Graph& graph, const std::vector<QuantPlan>& plans, const FittingSamples& samples,
                                 const Workers& workers) {
  // Every trial has a metric of its own, so that has to be small. Outputs beyond this are ranked by their cosine.
  constexpr int64_t kMostElementsForFidelity = 4096;
  if (plans.empty()) return {};
  const Graph measured = Logits(graph).added_to(graph);
  WeightCache weights;  // The trials have nearly all their weights in common, and pack them once.
  std::vector<TrialProgram> programs(plans.size());
  workers.for_each("", plans.size(), [&](size_t index, int /*thread*/) {
    const Graph part = changed_part(apply_plan(measured, plans[index]), measured);
    for (const Port& port : part.inputs) programs[index].inputs.push_back(port.tensor);
    programs[index].executable = std::make_unique<Executable>(lower(part).program, LoadOptions{.weights = &weights});
  });

  TrialReference reference(measured, programs, weights);
  std::vector metrics(plans.size(), OutputLosses(measured, kMostElementsForFidelity));
  std::vector<Evaluator::Trial> trials;
  trials.reserve(plans.size());
  for (size_t index = 0; index < plans.size(); ++index) {
    const auto run = [&reference, &program = programs[index]](const std::vector<Tensor>& tensors) {
      return Session(*program.executable).infer(reference.inputs_of(program, tensors));
    };
    trials.push_back({.run = run, .metric = &metrics[index]});
  }
  const auto run_reference = [&](const Sample& sample, int /*thread*/) { return reference.run(sample.inputs); };
  Evaluator(samples.spread(samples_for_trials(graph, plans.size())), run_reference, workers)
      .evaluate_trials("measuring sensitivity", trials);

  std::vector<double> losses(plans.size());
  std::ranges::transform(metrics, losses.begin(), &OutputLosses::total);
  return losses;
}

std::vector<std::vector<const Node*>> share_out_trials(const Graph& graph, const std::vector<const Node*>& layers) {
  // More than ordinary mobile networks have layers.
  constexpr size_t kMostLayerTrials = 128;
  std::vector<std::vector<const Node*>> trials(std::min(affordable_trials(graph, kMostLayerTrials), layers.size()));
  for (size_t index = 0; index < layers.size(); ++index) {
    trials[index * trials.size() / layers.size()].push_back(layers[index]);
  }
  return trials;
}

double float_effort(const Graph& graph, const Node& node) {
  // Moving a value through memory takes as long as several multiply-accumulates.
  constexpr int64_t kEffortPerElement = 8;
  int64_t elements = graph.type(node.output()).elements();
  for (const ValueId id : node.inputs) {
    if (id != kAbsent) elements += graph.type(id).elements();
  }
  return static_cast<double>(graph.multiply_accumulates(node) + kEffortPerElement * elements);
}

double float_effort(const Graph& graph) {
  double effort = 1;  // Never zero, since it is divided by.
  for (const Node& node : graph.nodes) effort += float_effort(graph, node);
  return effort;
}

}  // namespace omf
