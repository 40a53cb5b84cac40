#include "quantizer/bias_correction.h"

#include <utility>

#include "calibration/runner.h"
#include "optimizer/memory_plan.h"
#include "optimizer/storage.h"

namespace omf {
namespace {

/// A copy of a layer that stops before its activation and gives floats.
Node sums_only(Graph& graph, const Node& layer) {
  Node sums = layer;
  as_layer(sums.op)->activation = {};
  sums.inputs.resize(std::min<size_t>(sums.inputs.size(), Layer::kSlope));
  sums.outputs = {graph.add_value({graph.type(layer.output()).decoded()})};
  return sums;
}

/// Keyed by the name of the layer.
Statistics float_sums(Graph graph, const SampleSet& samples, const Workers& workers) {
  const auto first_new = static_cast<ValueId>(graph.values.size());
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.is_layer()) graph.nodes.push_back(sums_only(graph, node));
    graph.nodes.push_back(std::move(node));
  }
  return collect_statistics(graph, samples, workers, {}, [&](ValueId id) { return id >= first_new; });
}

/// The live tensors of several samples, taken through a graph one node at a time.
class Frontier {
 public:
  Frontier(const Graph& graph, const SampleSet& samples, const Workers& workers)
      : graph_(graph), workers_(workers), uses_(graph.use_counts()), tensors_(samples.size()) {
    workers.for_each("", samples.size(), [&](size_t sample, int) {
      const std::vector<Tensor> inputs = samples.load(sample);
      for (size_t index = 0; index < inputs.size(); ++index)
        tensors_[sample][graph.inputs[index].tensor] = inputs[index];
    });
  }

  /// The statistics of a node's result, without moving on.
  TensorStats measure(const Node& node) {
    const TensorType& type = graph_.type(node.output());
    std::vector<TensorStats> parts(tensors_.size());
    run(node, [&](size_t sample, ValueId, const uint8_t* data) {
      parts[sample] = TensorStats::of(as_floats(data, type), type.channels());
    });
    TensorStats total;
    for (const TensorStats& part : parts) total.merge(part);
    return total;
  }

  void advance(const Node& node) {
    run(node, [&](size_t sample, ValueId id, const uint8_t* data) {
      tensors_[sample][id] = Tensor::copy_of(graph_.type(id), data);
    });
    for (const ValueId id : node.inputs) {
      if (id == kAbsent || graph_.constant(id) != nullptr || --uses_[id] > 0) continue;
      for (auto& live : tensors_) live.erase(id);
    }
  }

 private:
  template <class Take>
  void run(const Node& node, Take take) {
    // Numbered afresh: a copy of all the graph's values for each node would make the walk quadratic.
    Graph part{.nodes = {node}};
    Node& copy = part.nodes.front();
    std::vector<ValueId> sources;
    for (ValueId& id : copy.inputs) {
      if (id == kAbsent) continue;
      const ValueId source = std::exchange(id, part.add_value(graph_.values[id]));
      if (part.constant(id) != nullptr) continue;
      part.inputs.push_back({"", id});
      sources.push_back(source);
    }
    for (ValueId& id : copy.outputs) id = part.add_value(graph_.values[id]);

    GraphRunner runner(part, workers_.threads);
    workers_.for_each("", tensors_.size(), [&](size_t sample, int thread) {
      std::vector<Tensor> inputs;
      inputs.reserve(sources.size());
      for (const ValueId id : sources) inputs.push_back(tensors_[sample].at(id));
      runner.run(inputs, thread, [&](ValueId id, const uint8_t* data) {
        if (id >= copy.output()) take(sample, node.outputs[id - copy.output()], data);
      });
    });
  }

  const Graph& graph_;
  const Workers& workers_;
  std::vector<int> uses_;
  std::vector<std::map<ValueId, Tensor>> tensors_;
};

size_t affordable_samples(const Graph& quantized) {
  constexpr int64_t kFrontierBytes = 96 << 20;
  return std::clamp<int64_t>(kFrontierBytes / (peak_live_bytes(lower(quantized).program) + 1), 8, 64);
}

}  // namespace

void correct_biases(const Graph& graph, QuantPlan& plan, const SampleSet& samples, const Workers& workers) {
  for (auto& [name, layer] : plan.layers) layer.bias_correction.clear();
  Graph quantized = apply_plan(graph, plan);
  const SampleSet used = samples.spread(affordable_samples(quantized));
  const Statistics targets = float_sums(graph, used, workers);
  Frontier frontier(quantized, used, workers);
  size_t done = 0;
  for (Node& node : quantized.nodes) {
    if (node.is_layer() && targets.contains(node.name)) {
      const TensorStats& target = targets.at(node.name);
      const TensorStats found = frontier.measure(sums_only(quantized, node));
      std::vector<float> bias = quantized.constant(node.inputs[Layer::kBias])->to_floats();
      std::vector<float> correction(bias.size());
      for (size_t c = 0; target.finite && found.finite && bias.size() == found.channels() && c < bias.size(); ++c) {
        bias[c] += correction[c] = static_cast<float>(target.mean(c) - found.mean(c));
      }
      const Tensor corrected = Tensor::of_floats({std::ssize(bias)}, bias);
      if (!quantized.is_integer_layer(node) ||
          sums_fit_int32(*quantized.constant(node.inputs[Layer::kWeights]), corrected,
                         quantized.type(node.inputs[0]).encoding.scale())) {
        node.inputs[Layer::kBias] = quantized.add_value({corrected.type(), corrected});
        plan.layers.at(node.name).bias_correction = std::move(correction);
      }
    }
    frontier.advance(node);
    if (workers.progress) workers.progress("correcting biases", ++done, quantized.nodes.size());
  }
}

}  // namespace omf
