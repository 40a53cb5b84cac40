#include "converter/stages/measure.h"

#include "calibration/metrics/evaluator.h"

namespace omf {

void measure(const Executable& executable, const Predictor& reference, const SampleSet& samples, const Workers& workers,
             AccuracyReport& report) {
  const Program& program = executable.program();
  const Signature outputs = Signature::of(program, program.outputs);
  const size_t scores = std::ranges::find_if(outputs.types, holds_class_scores) - outputs.types.begin();
  require(!samples.has_labels() || scores < outputs.types.size(),
          "--labels needs an output of class scores, shaped [batch, classes]");
  for (size_t index = report.outputs.size(); index < outputs.names.size(); ++index)
    report.outputs.push_back({.name = outputs.names[index], .accuracy = OutputAccuracy(index, index == scores)});

  std::vector<Metric*> metrics;
  for (OutputReport& output : report.outputs) metrics.push_back(&output.accuracy);
  Evaluator(samples, reference, workers)
      .evaluate("checking the container", executable_predictor(executable, workers.threads), metrics);
  report.samples += samples.size();
}

std::vector<Signature> input_signatures(const Model& model) {
  std::vector<Signature> signatures;
  signatures.reserve(model.programs.size());
  for (const Program& program : model.programs) signatures.push_back(Signature::of(program, program.inputs));
  return signatures;
}

}  // namespace omf
