#include "converter/evaluate.h"

#include <mutex>

#include "calibration/runner.h"

namespace omf {

Reference graph_reference(const Graph& graph, int threads, std::vector<std::vector<Tensor>> known) {
  struct Lazy {
    std::once_flag loaded;
    std::optional<GraphRunner> runner;
  };
  return [&graph, threads, outputs = std::move(known), lazy = std::make_shared<Lazy>()](
             size_t sample, const std::vector<Tensor>& inputs, int thread) {
    if (sample < outputs.size() && !outputs[sample].empty()) return outputs[sample];
    std::call_once(lazy->loaded, [&] { lazy->runner.emplace(graph, threads); });
    std::vector<Tensor> as_read = inputs;
    for (size_t index = 0; index < inputs.size(); ++index)
      as_read[index] = encode_for_port(inputs[index], {}, graph.type(graph.inputs[index].tensor).dtype);
    return lazy->runner->run(as_read, thread);
  };
}

void evaluate(const Executable& executable, const SampleSet& samples, const Reference& reference,
              const std::vector<int64_t>& labels, const Workers& workers, Report& report) {
  const Program& program = executable.program();
  const auto scores = std::ranges::find_if(program.outputs, [&](const Port& port) {
    return holds_class_scores(value_type(port, program.type(port.tensor)));
  });
  require(labels.empty() || scores != program.outputs.end(),
          "--labels needs an output of class scores, shaped [batch, classes]");
  if (report.outputs.empty()) {
    for (const Port& port : program.outputs) report.outputs.push_back({port.name});
  }
  ThreadSessions sessions(executable, workers.threads);
  workers.in_order("checking the container", samples.size(), [&](size_t sample, int thread) {
    const std::vector<Tensor> inputs = samples.load(sample);
    std::vector<OutputAccuracy::Observation> observations;
    with_context(cat("sample ", samples.name(sample)), [&] {
      const std::vector<Tensor> expected = reference(sample, inputs, thread);
      for (const Tensor& actual : decode_outputs(program, sessions[thread].infer(encode_inputs(program, inputs)))) {
        const bool labelled = !labels.empty() && std::ssize(observations) == scores - program.outputs.begin();
        observations.push_back(OutputAccuracy::observe(actual, expected[observations.size()],
                                                       labelled ? std::optional(labels[sample]) : std::nullopt));
      }
    });
    return [&, sample, observations] {
      for (size_t output = 0; output < observations.size(); ++output)
        report.outputs[output].accuracy.add(samples.name(sample), observations[output]);
      ++report.samples;
    };
  });
}

std::vector<Signature> input_signatures(const Model& model) {
  std::vector<Signature> signatures;
  for (const Program& program : model.programs) signatures.push_back(Signature::of(program, program.inputs));
  return signatures;
}

}  // namespace omf
