#include "converter/compare.h"

#include "calibration/samples/labels.h"
#include "converter/frontend/load_model.h"
#include "converter/report/forms.h"
#include "converter/stages/gates.h"
#include "converter/stages/measure.h"
#include "optimizer/optimize.h"
#include "optimizer/ports.h"

namespace omf {
namespace {

/// Whether the ports are the same but for the precision of their floats.
bool corresponds(Signature a, Signature b) {
  for (Signature* signature : {&a, &b}) {
    for (TensorType& type : signature->types) type.dtype = type.dtype == DType::kFloat16 ? DType::kFloat32 : type.dtype;
  }
  return a == b;
}

/// The ONNX model at the program's shapes, cut at the program's outputs.
Graph matching_graph(const CompareOptions& options, const Program& program, Report& report) {
  const Signature inputs = Signature::of(program, program.inputs);
  const Signature outputs = Signature::of(program, program.outputs);
  ImportOptions import{{}, outputs.names};
  for (const Port& port : program.inputs) {
    const Shape& shape = program.type(port.tensor).shape;
    import.shapes[port.name] =
        port.moved_to ? in_layout(shape, port.moved_to == Layout::kNhwc ? Layout::kNchw : Layout::kNhwc) : shape;
  }
  return with_context(cat("cannot compare with ", options.container), [&] {
    ImportedModel imported = load_model(options.model, import);
    Graph& graph = imported.graph;
    for (size_t index = 0; index < std::min(graph.inputs.size(), program.inputs.size()); ++index) {
      const Port& port = program.inputs[index];
      if (port.moved_to && port.name == graph.inputs[index].name) change_input_layout(graph, index, *port.moved_to);
    }
    require(corresponds(Signature::of(graph, graph.inputs), inputs) &&
                corresponds(Signature::of(graph, graph.outputs), outputs),
            options.model, " has other inputs or outputs; give the model that the container was made from");
    optimize(graph);
    report.source = SourceFacts::of(options.model, imported);
    return std::move(graph);
  });
}

}  // namespace

Report compare(const CompareOptions& options, const Host& host) {
  check_report_paths(options.reports);
  Report report{.container = options.container};
  report.accuracy.origin = SampleOrigin::kEvaluation;
  if (!options.expected.empty()) report.accuracy.reference = "the expected outputs";
  Model model = open_container(options.container, options.keys, &report.file);
  report.facts = ModelFacts::of(model);
  const std::vector<SampleSet> sets = SampleSet::open(options.data, input_signatures(model), model.preprocessing);
  const auto executables = load_programs(std::move(model.programs));
  for (size_t index = 0; index < sets.size(); ++index) {
    SampleSet samples = sets[index];
    if (samples.empty()) continue;
    if (!options.labels.empty()) samples = samples.with_labels(read_labels(options.labels, samples, model.class_names));
    const Program& program = executables[index]->program();
    const Graph graph = matching_graph(options, program, report);
    const Predictor reference = options.expected.empty() ? graph_predictor(graph, host.workers.threads)
                                                         : saved_predictor(options.expected, program);
    measure(*executables[index], reference, samples, host.workers, report.accuracy);
  }
  report.gates = judge_gates(options.gates, report);
  write_reports(report, options.reports);
  return report;
}

}  // namespace omf
