#include "converter/compare.h"

#include <filesystem>
#include <utility>

#include "calibration/samples/sample_files.h"
#include "converter/file_checks.h"
#include "converter/frontend/load_model.h"
#include "converter/lengths/reference.h"
#include "converter/postprocess/head.h"
#include "converter/stages/device_outputs.h"
#include "converter/stages/diagnose.h"
#include "converter/stages/exported_model.h"
#include "converter/stages/gates.h"
#include "converter/stages/measure.h"
#include "converter/stages/open_samples.h"
#include "converter/stages/task.h"
#include "format/file.h"
#include "format/precisions.h"
#include "optimizer/bodies.h"
#include "optimizer/ports.h"

namespace omf {
namespace {

void check_compare_options(const CompareOptions& options) {
  FileGuard guard;
  guard_reports(guard, options.reports);
  check_options(options.check, options.labels, options.reports);
  guard_model(guard, options.model);
  guard.reads(options.container, "the container");
  guard_samples(guard, options.data, "a sample of --data");
  guard_samples(guard, options.expected, "a file of --expected");
  guard_samples(guard, options.device_outputs, "a file of --device-outputs");
  guard_labels(guard, options.labels);
}

Signature in_fp32(Signature ports) {
  for (TensorType& type : ports.types) {
    if (type.dtype == DType::kFloat16) type.dtype = DType::kFloat32;
  }
  return ports;
}

/// Whether the ports are the same but for the precision of their floats.
bool corresponds(const Signature& first, const Signature& second) { return in_fp32(first) == in_fp32(second); }

/// The float model gets its samples unrounded, or what an FP16 input loses would be lost to both. Raw files are in the
/// port's type already.
std::vector<SampleSet> open_data(const CompareOptions& options, const LoadedContainer& container) {
  const std::string& path = options.data;
  // A device has had each picture once, at the shape that `run` chooses.
  const auto pictures = options.device_outputs.empty() ? SampleSet::Pictures::kToAll : SampleSet::Pictures::kToNearest;
  std::vector<Signature> inputs = container.input_signatures();
  if (std::ranges::count(find_sample_files(path).files, SampleFile::Kind::kRaw, &SampleFile::kind) == 0)
    std::ranges::transform(inputs, inputs.begin(), in_fp32);
  return SampleSet::open(path, inputs, container.model().preprocessing, pictures, container.model().sound);
}

/// The shape that the source model reads at an input of the container.
Shape source_shape(const Program& program, const Port& input) {
  const Shape& shape = program.type(input.tensor).shape;
  if (!input.moved_to) return shape;
  return in_layout(shape, input.moved_to == Layout::kNhwc ? Layout::kNchw : Layout::kNhwc);
}

/// The source model as imported, at a program's shapes and layouts, and cut at its raw outputs.
ImportedModel import_to_match(const CompareOptions& source, const ModelLoader& load, const Program& program,
                              const Signature& raw_outputs) {
  const std::string& path = source.model;
  ImportOptions options{
      .outputs = raw_outputs.names, .fixed_inputs = source.fixed_inputs, .max_trips = source.max_trips};
  for (const Port& input : program.inputs) options.shapes[input.name] = source_shape(program, input);
  std::vector<StatePattern> states;
  for (const State& state : program.states) {
    if (state.output_name.empty()) continue;  // The model's own variable.
    states.push_back({.input = state.name, .output = state.output_name});
    options.shapes[state.name] = program.type(state.input).shape;
    if (std::ranges::count(options.outputs, state.output_name) == 0) options.outputs.push_back(state.output_name);
  }
  ImportedModel imported = load(options);
  Graph& graph = imported.graph;
  tie_states(graph, states, program.ranges.empty() ? StateShapes::kFixed : StateShapes::kMayGrow);
  for (size_t index = 0; index < std::min(graph.inputs.size(), program.inputs.size()); ++index) {
    const Port& port = program.inputs[index];
    if (port.moved_to && port.name == graph.inputs[index].name) change_input_layout(graph, index, *port.moved_to);
  }
  require(corresponds(Signature::of(graph, graph.inputs), Signature::of(program, program.inputs)) &&
              corresponds(Signature::of(graph, graph.outputs), raw_outputs),
          path,
          " has other inputs or outputs; give the model, and any --set-input or --max-trips, that the container was "
          "made from");
  graph.remove_dead_nodes();
  return imported;
}

/// The same at any lengths of a program with ranges.
ImportAt importer_to_match(const CompareOptions& options, const ModelLoader& load, const Program& program) {
  return [&options, load, &program](const Lengths& lengths) {
    Program sized = program;
    apply_lengths(sized, lengths);
    return import_to_match(options, load, sized, Signature::of(sized, sized.outputs)).graph;
  };
}

/// The container, or the exported file that stands in its place.
Model open_judged_model(const CompareOptions& options, Report& report, const Host& host, Warnings& warnings) {
  const Bytes file = read_file(options.container);
  const bool is_exported =
      !looks_like_container(file) && std::filesystem::path(options.container).extension() != ".omf";
  if (!options.device_outputs.empty()) report.accuracy.source = OutputSource::kDevice;
  if (!is_exported) return open_container(options.container, options.keys, &report.file);

  if (options.container.ends_with(".ms") || options.container.ends_with(".om")) {
    fail_as(ErrorKind::kUsage, options.container,
            " runs only in the vendor's runtime; give its container, and what it computes there with --device-outputs");
  }
  if (options.check.gates.min_npu_share || options.check.gates.max_memory)
    fail_as(ErrorKind::kUsage, "--min-npu-share and --max-memory are about containers, and this is an exported file");
  require(!options.keys.verify, options.container, " is no container, so it has no signature to verify");
  if (options.device_outputs.empty()) report.accuracy.source = OutputSource::kExportedFile;
  report.file.file_bytes = file.size();
  return open_exported_model(options.container, host, warnings);
}

/// An exported file and a device give only what comes out of a head. So there the head counts as part of both models,
/// and this takes it from the container for the float model.
std::vector<Graph> take_heads(Model& model, const CompareOptions& options) {
  std::vector<Graph> heads;
  for (const Program& head : std::exchange(model.heads, {})) {
    const auto rows_vary = [](const Port& port) { return port.row_count != kAbsent; };
    if (options.check.gates.min_cosine && std::ranges::any_of(head.outputs, rows_vary)) {
      fail_as(ErrorKind::kUsage,
              "--min-cosine needs the outputs in front of the head, and only the head's are here; use --min-agreement");
    }
    heads.push_back(graph_of(head));
  }
  return heads;
}

std::optional<RemoteDevice> reach_device(const CompareOptions& options, const Model& model, OutputSource source) {
  if (!options.device.is_wanted()) return std::nullopt;
  if (source != OutputSource::kContainer)
    fail_as(ErrorKind::kUsage,
            "--device runs a container, so it goes with neither an exported file nor --device-outputs");
  return RemoteDevice(options.device, options.container, model, options.precision, options.backend);
}

struct ChosenTask {
  TaskKind kind = TaskKind::kRegress;
  bool was_guessed = false;
};

ChosenTask choose_task(const CompareOptions& options, const LoadedContainer& container,
                       const std::vector<OutputTrait>& raw_traits) {
  const Model& model = container.model();
  const auto head = model.postprocess.empty() ? std::nullopt : std::optional(parse_head(model.postprocess));
  if (const auto stated = stated_task(options.check.task, head)) return {.kind = *stated};

  // The container's task was the user's word if it is not the plain guess. Otherwise labels may now tell better.
  const std::vector<ModelInterface> shapes = container.interfaces();
  const std::vector<OutputTrait> traits = container.has_head() ? std::vector<OutputTrait>() : raw_traits;
  const std::optional<TaskKind> stored = task_named(model.task);
  if (stored && *stored != guess_common_task(shapes, traits)) return {.kind = *stored};
  return {.kind = guess_common_task(shapes, traits, options.labels), .was_guessed = true};
}

}  // namespace

Report compare(const CompareOptions& options, const Host& host) {
  check_compare_options(options);
  Warnings warnings(host);
  Report report{.container = options.container};
  report.accuracy.origin = SampleOrigin::kEvaluation;
  if (!options.expected.empty()) report.accuracy.reference = "the expected outputs";

  Model model = open_judged_model(options, report, host, warnings);
  const std::optional<RemoteDevice> device = reach_device(options, model, report.accuracy.source);
  model = with_only_precision(std::move(model), options.precision);
  report.facts = ModelFacts::of(model);
  const std::vector<Graph> heads =
      report.accuracy.source == OutputSource::kContainer ? std::vector<Graph>() : take_heads(model, options);
  const LoadedContainer container =
      with_context(options.container, [&] { return LoadedContainer(std::move(model), device ? "" : options.backend); });
  const std::vector<SampleSet> sets = open_data(options, container);
  pass_on_notes(sets, host, warnings);

  const bool has_ranges = !container.program(0).ranges.empty();
  ModelLoader load = [&](const ImportOptions& chosen) { return load_model(options.model, chosen); };
  if (has_ranges) load = loader_for_many_shapes(options.model);

  std::vector<ShapeCheck> checks;
  ChosenTask chosen;
  for (size_t shape = 0; shape < container.shape_count(); ++shape) {
    const Signature raw_outputs =
        heads.empty() ? container.raw_outputs(shape) : Signature::of(heads[shape], heads[shape].inputs);
    ImportedModel imported = with_context(cat("cannot compare with ", options.container), [&] {
      return import_to_match(options, load, container.program(shape), raw_outputs);
    });
    if (!heads.empty()) append_head(imported.graph, heads[shape]);
    if (shape == 0) {
      report.source = SourceFacts::of(options.model, imported);
      chosen = choose_task(options, container, output_traits(imported.graph));
    }
    const Task task = container_task(chosen.kind, container.interfaces()[shape], warnings);
    checks.push_back({.task = task,
                      .samples = with_labels_if_given(options.labels, options.check.metric, sets[shape], task),
                      .float_model = imported.graph,
                      .expected = options.expected});
    if (const Program& program = container.program(shape); !program.ranges.empty()) {
      checks.back().at_own_lengths =
          predictor_at_own_lengths(program, importer_to_match(options, load, program), host.workers.threads);
    }
    if (device) checks.back().candidate = device->predictor(container, shape, host.workers.threads);
    if (options.device_outputs.empty()) continue;
    checks.back().candidate = sets[shape].has_sequences() || has_ranges
                                  ? saved_predictor(options.device_outputs, container.program(shape))
                                  : device_predictor(options.device_outputs, container.program(shape));
  }
  report.accuracy.task_was_guessed = chosen.was_guessed;
  measure_container(container, checks, options.check.thumbnails, host.workers, report.accuracy, warnings);
  suggest_preprocessing(container, checks, host.workers, warnings);

  if (report.accuracy.source != OutputSource::kDevice) {
    for (size_t shape = 0; shape < container.shape_count(); ++shape) {
      report.backends.push_back(device ? device->backend_use(container.program(shape), shape, warnings)
                                       : BackendUse::of(container.executable(shape), options.backend, warnings));
    }
  }
  if (device) report.device = device->report();
  report.warnings = warnings.all();
  report.gates = judge_gates(options.check.gates, report);
  host.workers.stop_point();
  write_reports(report, options.reports);
  return report;
}

}  // namespace omf
