#include "quantizer/bias_correction.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "calibration/runner.h"
#include "optimizer/memory_plan.h"
#include "optimizer/storage.h"
#include "quantizer/epsilons.h"

namespace omf {
namespace {

/// A copy of a layer that stops before its activation and gives floats.
Node sums_only(Graph& graph, const Node& layer) {
  Node sums = layer;
  as_layer(sums.op)->activation = {};
  sums.inputs.resize(std::min<size_t>(sums.inputs.size(), Layer::kSlope));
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

/// Takes several samples through a graph side by side, one node at a time, so that a node can be changed after its
/// inputs have been seen on all of them. It holds the tensors that later nodes still need.
class LockstepRun {
 public:
  LockstepRun(const Graph& graph, const SampleSet& samples, const Workers& workers)
      : graph_(graph), workers_(workers), uses_left_(graph.use_counts()), tensors_(samples.size()) {
    workers.for_each("", samples.size(), [&](size_t sample, int /*thread*/) {
      const std::vector<Tensor> inputs = samples.load(sample);
      for (size_t index = 0; index < inputs.size(); ++index) {
        tensors_[sample][graph.inputs[index].tensor] = inputs[index];
      }
    });
  }

  /// The statistics of a node's result, without moving on.
  TensorStats measure(const Node& node) {
    const TensorType& type = graph_.type(node.output());
    std::vector<TensorStats> per_sample(tensors_.size());
    run(node, [&](size_t sample, ValueId /*id*/, const uint8_t* data) {
      per_sample[sample] = TensorStats::of(as_floats(data, type), type.channels());
    });
    TensorStats total;
    for (const TensorStats& part : per_sample) total.merge(part);
    return total;
  }

  /// Computes the next node of the graph.
  void advance(const Node& node) {
    run(node, [&](size_t sample, ValueId id, const uint8_t* data) {
      tensors_[sample][id] = Tensor::copy_of(graph_.type(id), data);
    });
    for (const ValueId id : node.inputs) {
      if (id == kAbsent || graph_.constant(id) != nullptr) continue;
      --uses_left_[id];
      if (uses_left_[id] > 0) continue;
      for (auto& live : tensors_) live.erase(id);
    }
  }

 private:
  using ResultSink = std::function<void(size_t sample, ValueId id, const uint8_t* data)>;

  void run(const Node& node, const ResultSink& sink) {
    // A graph of this one node, with its values numbered afresh. Copying all values for each node would be quadratic.
    Graph alone{.nodes = {node}};
    Node& copy = alone.nodes.front();
    std::vector<ValueId> computed_inputs;
    for (ValueId& id : copy.inputs) {
      if (id == kAbsent) continue;
      const ValueId original = std::exchange(id, alone.add_value(graph_.values[id]));
      if (alone.constant(id) != nullptr) continue;
      alone.inputs.push_back({.tensor = id});
      computed_inputs.push_back(original);
    }
    for (ValueId& id : copy.outputs) id = alone.add_value(graph_.values[id]);

    GraphRunner runner(alone, workers_.threads);
    workers_.for_each("", tensors_.size(), [&](size_t sample, int thread) {
      std::vector<Tensor> inputs;
      inputs.reserve(computed_inputs.size());
      for (const ValueId id : computed_inputs) inputs.push_back(tensors_[sample].at(id));
      runner.run(inputs, thread, [&](ValueId id, const uint8_t* data) {
        const bool is_result = id >= copy.output();
        if (is_result) sink(sample, node.outputs[id - copy.output()], data);
      });
    });
  }

  const Graph& graph_;
  const Workers& workers_;
  std::vector<int> uses_left_;                      ///< Per value.
  std::vector<std::map<ValueId, Tensor>> tensors_;  ///< Per sample.
};

/// The live tensors of all the samples are in memory at once.
size_t samples_that_fit_in_memory(const Graph& quantized) {
  constexpr int64_t kMemoryBytes = 96 << 20;
  // Fewer give means that are mostly chance, and more hardly move them.
  constexpr int64_t kFewestSamples = 8;
  constexpr int64_t kMostSamples = 64;
  const int64_t bytes_per_sample = peak_live_bytes(lower(quantized).program) + 1;
  return std::clamp(kMemoryBytes / bytes_per_sample, kFewestSamples, kMostSamples);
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
