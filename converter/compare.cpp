#include "converter/compare.h"

#include <filesystem>

#include "calibration/samples/labels.h"
#include "calibration/samples/npz.h"
#include "converter/evaluate.h"
#include "converter/frontend/onnx/import.h"
#include "format/file.h"
#include "optimizer/optimize.h"
#include "optimizer/ports.h"

namespace omf {
namespace {

namespace fs = std::filesystem;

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
    ImportedModel imported = import_onnx(options.model, import);
    Graph& graph = imported.graph;
    for (size_t index = 0; index < std::min(graph.inputs.size(), program.inputs.size()); ++index) {
      const Port& port = program.inputs[index];
      if (port.moved_to && port.name == graph.inputs[index].name) change_input_layout(graph, index, *port.moved_to);
    }
    require(corresponds(Signature::of(graph, graph.inputs), inputs) &&
                corresponds(Signature::of(graph, graph.outputs), outputs),
            options.model, " has other inputs or outputs; give the model that the container was made from");
    optimize(graph);
    report.model_bytes = imported.bytes;
    return std::move(graph);
  });
}

Tensor saved_output(const StoredArray& array, const Port& port, TensorType type) {
  if (port.row_count != kAbsent && array.shape.size() == type.shape.size()) type.shape[0] = array.shape[0];
  const bool lacks_batch =
      !type.shape.empty() && type.shape[0] == 1 && array.shape == Shape(type.shape.begin() + 1, type.shape.end());
  require(array.shape == type.shape || lacks_batch, "it has shape ", to_string(array.shape), ", but output '",
          port.name, "' is ", to_string(type));
  type.validate();
  return array.extract(0, type);
}

/// Reads <stem>.npz, keyed by output name, or for a model with one output <stem>.npy.
std::vector<Tensor> saved_outputs(const fs::path& stem, const Program& program) {
  const bool single = program.outputs.size() == 1;
  const std::string path = stem.string() + (single && fs::exists(stem.string() + ".npy") ? ".npy" : ".npz");
  require(fs::exists(path), path, " is missing; --expected needs one file per sample, named like it");
  return with_context(path, [&] {
    const Bytes file = read_file(path);
    const auto arrays =
        path.ends_with(".npy") ? std::map<std::string, StoredArray>{{"", parse_npy(file)}} : parse_npz(file);
    std::vector<Tensor> outputs;
    for (const Port& port : program.outputs) {
      const auto array = single && arrays.size() == 1 ? arrays.begin() : arrays.find(port.name);
      require(array != arrays.end(), "it has no array named '", port.name, "'");
      outputs.push_back(saved_output(array->second, port, value_type(port, program.type(port.tensor))));
    }
    return outputs;
  });
}

}  // namespace

Report compare(const CompareOptions& options, const Host& host) {
  check_report_paths(options.reports);
  Report report{.model = fs::path(options.model).filename().string(),
                .container = options.container,
                .sample_source = "evaluation"};
  if (!options.expected.empty()) report.reference = "the expected outputs";
  Model model = open_container(options.container, options.keys, &report.file);
  report.describe(model);
  const std::vector<SampleSet> sets = SampleSet::open(options.data, input_signatures(model), model.preprocessing);
  const auto executables = load_programs(std::move(model.programs));
  for (size_t index = 0; index < sets.size(); ++index) {
    const SampleSet& samples = sets[index];
    const Program& program = executables[index]->program();
    if (samples.empty()) continue;
    const Graph graph = matching_graph(options, program, report);
    const Reference saved = [&](size_t sample, const std::vector<Tensor>&, int) {
      return saved_outputs(fs::path(options.expected) / samples.stem(sample), program);
    };
    evaluate(*executables[index], samples,
             options.expected.empty() ? graph_reference(graph, host.workers.threads) : saved,
             options.labels.empty() ? std::vector<int64_t>() : read_labels(options.labels, samples, model.class_names),
             host.workers, report);
  }
  report.apply_gates(options.gates);
  write_reports(report, options.reports);
  return report;
}

}  // namespace omf
