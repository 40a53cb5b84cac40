#include "quantizer/bias_correction.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "optimizer/storage.h"
#include "quantizer/epsilons.h"
#include "quantizer/lockstep_run.h"

namespace omf {
namespace {

/// A copy of a layer that stops before its activation and gives floats.
Node sums_only(Graph& graph, const Node& layer) {
  Node sums = layer;
  as_layer(sums.op)->activation = {};
  for (const size_t operand : {Layer::kSlope, Layer::kGain, Layer::kShift}) {
    if (operand < sums.inputs.size()) sums.inputs[operand] = kAbsent;
  }
  sums.outputs = {graph.add_value({.type = graph.type(layer.output()).decoded()})};
  return sums;
}

/// The statistics of every layer's sums, by the name of the layer.
Statistics statistics_of_sums(Graph graph, const SampleSet& samples, const Workers& workers) {
  const auto first_added = static_cast<ValueId>(graph.values.size());
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.is_layer()) graph.nodes.push_back(sums_only(graph, node));
    graph.nodes.push_back(std::move(node));
  }
  return collect_statistics_of([&](ValueId id) { return id >= first_added; }, graph, samples, workers);
}

/// The live tensors of all the samples are in memory at once.
size_t samples_that_fit_in_memory(const Graph& quantized) {
  constexpr int64_t kMemoryBytes = 96 << 20;
  // Fewer give means that are mostly chance, and more hardly move them.
  constexpr int64_t kFewestSamples = 8;
  constexpr int64_t kMostSamples = 64;
  return std::clamp(kMemoryBytes / LockstepRun::bytes_per_sample(quantized), kFewestSamples, kMostSamples);
}

/// What moves the mean of each channel from `found` to `wanted`. All zeros if those means are not known.
std::vector<float> mean_correction(const TensorStats& wanted, const TensorStats& found, size_t channels) {
  std::vector<float> correction(channels);
  if (!wanted.finite || !found.finite || found.channels() != channels) return correction;
  for (size_t channel = 0; channel < channels; ++channel) {
    correction[channel] = static_cast<float>(wanted.mean(channel) - found.mean(channel));
  }
  return correction;
}

/// Adds to the bias of a layer. False, with nothing changed, if its sums could then overflow.
bool add_to_bias(Graph& graph, Node& layer, const std::vector<float>& correction) {
  std::vector<float> values = graph.constant(layer.inputs[Layer::kBias])->to_floats();
  std::ranges::transform(values, correction, values.begin(), std::plus());
  const Tensor bias = Tensor::of_floats({std::ssize(values)}, values);
  if (graph.is_integer_layer(layer)) {
    const float input_step = graph.type(layer.inputs[Layer::kInput]).encoding.scale();
    if (!sums_fit_int32(*graph.constant(layer.inputs[Layer::kWeights]), bias, input_step)) return false;
  }
  layer.inputs[Layer::kBias] = graph.add_value({.type = bias.type(), .constant = bias});
  return true;
}

}  // namespace

void correct_biases(const Graph& graph, QuantPlan& plan, const FittingSamples& samples, const Workers& workers) {
  for (auto& [name, layer] : plan.layers) layer.bias_correction.clear();
  Graph quantized = apply_plan(graph, plan);
  const SampleSet used = samples.spread(samples_that_fit_in_memory(quantized));
  const Statistics float_sums = statistics_of_sums(graph, used, workers);
  const std::set<std::string> exact_biases = find_epsilon_paths(graph).exact_biases;

  LockstepRun run(quantized, used, workers);
  size_t done = 0;
  for (Node& node : quantized.nodes) {
    if (node.is_layer() && float_sums.contains(node.name) && !exact_biases.contains(node.name)) {
      const TensorStats quantized_sums = run.measure(sums_only(quantized, node));
      const size_t channels = quantized.type(node.inputs[Layer::kBias]).elements();
      std::vector<float> correction = mean_correction(float_sums.at(node.name), quantized_sums, channels);
      if (add_to_bias(quantized, node, correction)) plan.layers.at(node.name).bias_correction = std::move(correction);
    }
    run.advance(node);
    ++done;
    if (workers.progress) workers.progress("correcting biases", done, quantized.nodes.size());
  }
}

}  // namespace omf
