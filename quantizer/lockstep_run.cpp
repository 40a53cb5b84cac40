#include "quantizer/lockstep_run.h"

#include <utility>

#include "calibration/runner.h"
#include "optimizer/memory_plan.h"

namespace omf {

LockstepRun::LockstepRun(const Graph& graph, const SampleSet& samples, const Workers& workers)
    : graph_(graph), workers_(workers), uses_left_(graph.use_counts()), tensors_(samples.size()) {
  workers.for_each("", samples.size(), [&](size_t sample, int /*thread*/) {
    const std::vector<Tensor> inputs = samples.load(sample);
    for (size_t index = 0; index < inputs.size(); ++index) {
      tensors_[sample][graph.inputs[index].tensor] = inputs[index];
    }
  });
}

int64_t LockstepRun::bytes_per_sample(const Graph& graph) { return peak_live_bytes(lower(graph).program) + 1; }

const Tensor& LockstepRun::tensor(size_t sample, ValueId id) const {
  const Tensor* constant = graph_.constant(id);
  return constant != nullptr ? *constant : tensors_[sample].at(id);
}

TensorStats LockstepRun::measure(const Node& node) {
  const TensorType& type = graph_.type(node.output());
  std::vector<TensorStats> per_sample(tensors_.size());
  run(node, [&](size_t sample, ValueId /*id*/, const uint8_t* data) {
    per_sample[sample] = TensorStats::of(as_floats(data, type), type.channels());
  });
  TensorStats total;
  for (const TensorStats& part : per_sample) total.merge(part);
  return total;
}

void LockstepRun::advance(const Node& node) {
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

void LockstepRun::run(const Node& node, const ResultSink& sink) {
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

}  // namespace omf
