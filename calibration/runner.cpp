#include "calibration/runner.h"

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

std::vector<Tensor> GraphRunner::run_next(const std::vector<Tensor>& inputs, int thread) {
  Session& session = sessions_[thread];
  session.set_next_inputs(inputs);
  session.run();
  return session.outputs();
}

std::vector<Tensor> GraphRunner::run(const SampleSet& samples, size_t index, int thread, const Watch& watch) {
  const std::vector<Tensor> inputs = samples.load(index);
  return with_context(cat("sample ", samples.name(index)), [&] { return run(inputs, thread, watch); });
}

}  // namespace omf
