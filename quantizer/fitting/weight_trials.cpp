#include "quantizer/fitting/weight_trials.h"

#include <algorithm>
#include <cmath>

#include "calibration/runner.h"
#include "quantizer/lockstep_run.h"
#include "quantizer/logits.h"

namespace omf {
namespace {

/// As [sample][output].
using SampleOutputs = std::vector<std::vector<Tensor>>;

/// The nodes from `first_node` on, as a graph of their own.
Graph tail_from(const Graph& graph, size_t first_node) {
  std::vector<const Node*> nodes;
  for (size_t index = first_node; index < graph.nodes.size(); ++index) nodes.push_back(&graph.nodes[index]);
  std::vector<ValueId> outputs(graph.outputs.size());
  std::ranges::transform(graph.outputs, outputs.begin(), &Port::tensor);
  return extract(graph, nodes, outputs);
}

/// Finishes a run that has come as far as `tail`.
SampleOutputs finish_run(const LockstepRun& run, const Graph& tail, GraphRunner& runner, const Workers& workers) {
  SampleOutputs outputs(run.sample_count());
  workers.for_each("", outputs.size(), [&](size_t sample, int thread) {
    std::vector<Tensor> inputs;
    inputs.reserve(tail.inputs.size());
    for (const Port& port : tail.inputs) inputs.push_back(run.tensor(sample, port.tensor));
    outputs[sample] = runner.run(inputs, thread);
  });
  return outputs;
}

double relative_squared_error(const SampleOutputs& found, const SampleOutputs& wanted, size_t output) {
  double error = 0;
  double energy = 0;
  for (size_t sample = 0; sample < wanted.size(); ++sample) {
    const std::vector<float> changed = found[sample][output].to_floats();
    const std::vector<float> exact = wanted[sample][output].to_floats();
    for (size_t index = 0; index < exact.size(); ++index) {
      if (!std::isfinite(exact[index])) continue;
      const double value = exact[index];
      error += (changed[index] - value) * (changed[index] - value);
      energy += value * value;
    }
  }
  // An output with more error than signal is lost, and so is one that is no number.
  if (error == 0) return 0;
  return error < energy ? error / energy : 1;
}

}  // namespace

void set_constant(Graph& graph, Node& node, size_t operand, const Tensor& constant) {
  node.inputs[operand] = graph.add_value({.type = constant.type(), .constant = constant});
}

std::vector<double> weight_trial_losses(const Graph& graph, const std::vector<WeightTrial>& trials,
                                        const SampleSet& samples, const Workers& workers) {
  // Losses differ by orders of magnitude from layer to layer, so a rough figure ranks them.
  constexpr size_t kTrialSamples = 8;
  const Graph exact = Logits(graph).substituted_in(graph);
  LockstepRun run(exact, samples.spread(kTrialSamples), workers);
  // While the whole graph is loaded, the trials share its packed weights.
  WeightCache weights;
  const Graph whole = tail_from(exact, 0);
  GraphRunner reference(whole, workers.threads, {}, &weights);
  const SampleOutputs wanted = finish_run(run, whole, reference, workers);

  std::vector<double> losses(trials.size());
  size_t done = 0;
  for (size_t node = 0; done < trials.size(); ++node) {
    for (size_t trial = 0; trial < trials.size(); ++trial) {
      if (trials[trial].first_node != node) continue;
      Graph changed = exact;
      trials[trial].apply(changed);
      const Graph tail = tail_from(changed, node);
      GraphRunner runner(tail, workers.threads, {}, &weights);
      const SampleOutputs found = finish_run(run, tail, runner, workers);
      for (size_t output = 0; output < exact.outputs.size(); ++output) {
        losses[trial] += relative_squared_error(found, wanted, output);
      }
      ++done;
      if (workers.progress) workers.progress("trying changes to weights", done, trials.size());
    }
    run.advance(exact.nodes[node]);
  }
  return losses;
}

}  // namespace omf
