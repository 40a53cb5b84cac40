#include "converter/convert.h"

#include "converter/report/forms.h"
#include "converter/stages/assemble.h"
#include "converter/stages/diagnose.h"
#include "converter/stages/gates.h"
#include "converter/stages/measure.h"
#include "converter/stages/trace_layers.h"
#include "format/file.h"
#include "quantizer/plan_file.h"

namespace omf {
namespace {

/// The container's bytes: the programs, with all that an app needs to know about them.
std::string seal_model(Model model, const OpenedSamples& samples, const ConvertOptions& options) {
  model.preprocessing = samples.preprocessing;
  model.class_names = samples.shapes.front().task.class_names();
  model.task = name_of(samples.shapes.front().task.kind());
  model.version = options.model_version;
  return write_container(model, options.keys, options.compress);
}

std::vector<ShapeCheck> checks_against_import(const PreparedModel& model, const OpenedSamples& samples) {
  std::vector<ShapeCheck> checks;
  checks.reserve(model.shapes.size());
  for (size_t index = 0; index < model.shapes.size(); ++index) {
    checks.push_back({.task = samples.shapes[index].task,
                      .samples = samples.shapes[index].reported,
                      .float_model = model.shapes[index].imported});
  }
  return checks;
}

/// Figures on the samples that set the ranges are only a first look, for which a part of them is enough. Each costs a
/// run of the unfused model, which takes longer than calibrating on it did. Gates and labels are given every sample.
std::vector<ShapeCheck> thinned_for_first_look(std::vector<ShapeCheck> checks, const ConvertOptions& options) {
  constexpr size_t kSamples = 32;
  const bool is_first_look = options.eval.empty() && options.labels.empty() && !options.check.gates.judge_accuracy();
  if (!is_first_look) return checks;
  for (ShapeCheck& check : checks) check.samples = check.samples.spread(kSamples);
  return checks;
}

}  // namespace

Report convert(const ConvertOptions& options, const Host& host, const ProductWatch& watch) {
  const Soc soc = load_soc(options.soc);
  check_options(options);
  check_destinations(options);
  Warnings warnings(host);

  const PreparedModel prepared = prepare_model(options, soc, host, warnings);
  const OpenedSamples samples = open_samples(options, prepared, host, warnings);
  const QuantScheme scheme = choose_scheme(options, prepared, host, warnings);
  const bool calibrates = scheme.mode == QuantMode::kInt8 && options.quant_params.empty();
  const bool needs_ranges = calibrates || options.ports.are_quantized();
  const PlacedModel placed = place_model(prepared, samples, soc, options.cpu_nodes, needs_ranges, host);

  const auto assemble = [&](const QuantPlan& plan) { return assemble_model(placed, scheme, plan, options.ports, soc); };
  const auto container_size = [&](const QuantPlan& plan) {
    return std::ssize(seal_model(assemble(plan).model, samples, options));
  };
  PlannedQuantization planned;
  if (scheme.mode == QuantMode::kInt8)
    planned = plan_int8(options, soc, placed, samples, container_size, host, warnings);

  AssembledModel assembled = assemble(planned.plan);
  StagedFile staged(options.container_path(), seal_model(std::move(assembled.model), samples, options));

  // The report is about the file itself, opened as a device would open it, with the signature required.
  Report report{.source = prepared.source,
                .container = options.container_path(),
                .estimate = assembled.estimate,
                .calibration = planned.report};
  Model reopened = read_container(staged.read_back(), matching_keys(options.keys), &report.file);
  report.facts = ModelFacts::of(reopened);
  const bool fitted_on_copies = samples.evaluation_repeats_calibration && (needs_ranges || soc.half_precision);
  report.accuracy = {
      .origin = samples.origin,
      .used_in_search = placed.used_reported_samples || planned.used_reported_samples || fitted_on_copies,
      .task_was_guessed = samples.task_was_guessed};
  const LoadedContainer container(std::move(reopened));
  const std::vector<ShapeCheck> checks = checks_against_import(prepared, samples);
  measure_container(container, thinned_for_first_look(checks, options), options.check.thumbnails, host.workers,
                    report.accuracy, warnings);
  suggest_preprocessing(container, checks, host.workers, warnings);

  std::vector<OperationReport>& operations = report.facts.shapes.front().operations;
  const Graph& first_graph = placed.shapes.front().graph;
  const QuantPlan first_plan = plan_for_shape(planned.plan, placed.calibrated().graph, first_graph, soc);
  explain_float_layers(first_plan, operations);
  const SampleSet& traceable = samples.shapes.front().reported;
  if (scheme.has_int8_weights() && !options.reports.empty() && !traceable.empty()) {
    report.traced_samples = trace_layer_errors(first_graph, scheme, first_plan, traceable, host.workers, operations);
  }
  report.warnings = warnings.all();
  report.gates = judge_gates(options.check.gates, report);

  std::string parameters;
  if (!options.save_quant_params.empty()) parameters = plan_to_json(planned.plan, placed.calibrated().graph);
  if (watch) watch(staged.read_back().view(), parameters);
  if (!parameters.empty()) write_file(options.save_quant_params, parameters);
  write_reports(report, options.reports);
  if (report.passed()) staged.commit();
  return report;
}

}  // namespace omf
