#include "converter/convert.h"

#include "converter/export/export.h"
#include "converter/export/expressible.h"
#include "converter/report/forms.h"
#include "converter/stages/assemble.h"
#include "converter/stages/diagnose.h"
#include "converter/stages/gates.h"
#include "converter/stages/measure.h"
#include "converter/stages/pack.h"
#include "converter/stages/prune.h"
#include "converter/stages/ranges.h"
#include "converter/stages/saved_plan.h"
#include "converter/stages/sum_levels.h"
#include "converter/stages/trace_layers.h"
#include "format/file.h"
#include "quantizer/plan_file.h"

namespace omf {
namespace {

/// The container's bytes: the programs, with all that an app needs to know about them.
std::string seal_model(Model model, const OpenedSamples& samples, const ConvertOptions& options) {
  model.preprocessing = samples.preprocessing;
  model.sound = samples.sound;
  model.class_names = samples.shapes.front().task.class_names();
  model.task = name_of(samples.shapes.front().task.kind());
  model.version = options.model_version;
  const bool names_chip = options.soc != model.soc && !options.soc.ends_with(".json");
  if (names_chip) model.chip = options.soc;
  return write_container(model, options.keys, options.compress);
}

std::vector<ShapeCheck> checks_against_import(const PreparedModel& model, const OpenedSamples& samples,
                                              const LoadedContainer& container, int threads) {
  std::vector<ShapeCheck> checks;
  checks.reserve(model.shapes.size());
  for (size_t index = 0; index < model.shapes.size(); ++index) {
    checks.push_back({.task = samples.shapes[index].task,
                      .samples = samples.shapes[index].checked,
                      .float_model = model.shapes[index].imported});
    if (const auto& ranged = model.shapes[index].ranged)
      checks.back().at_own_lengths = predictor_at_own_lengths(container.program(index), ranged->import_at, threads);
  }
  return checks;
}

/// Figures on the samples that set the ranges are only a first look, for which a part of them is enough. Each costs a
/// run of the unfused model, which takes longer than calibrating on it did. Gates and labels are given every sample.
std::vector<ShapeCheck> thinned_for_first_look(std::vector<ShapeCheck> checks, const ConvertOptions& options) {
  constexpr size_t kSamples = 32;
  const bool is_first_look =
      options.eval.empty() && options.labels.empty() && !options.check.metric && !options.check.gates.judge_accuracy();
  if (!is_first_look) return checks;
  for (ShapeCheck& check : checks) {
    if (!check.samples.has_sequences()) check.samples = check.samples.spread(kSamples);
  }
  return checks;
}

/// What is settled before the model is pruned, and so is shared by all attempts at it.
struct Groundwork {
  const ConvertOptions& options;
  const Soc& soc;
  const PreparedModel& prepared;
  const OpenedSamples& samples;
  const QuantScheme& scheme;
  const std::optional<QuantPlan>& saved;
};

int64_t bytes_above_limits(Model model, const OpenedSamples& samples, const ConvertOptions& options) {
  const Gates& gates = options.check.gates;
  int64_t excess = 0;
  if (gates.max_memory) excess = ModelFacts::of(model).memory_bytes() - *gates.max_memory;
  if (gates.max_size)
    excess = std::max(excess, std::ssize(seal_model(std::move(model), samples, options)) - *gates.max_size);
  return excess;
}

/// A container that has been measured, and has not taken its name yet.
struct Attempt {
  std::unique_ptr<StagedFile> staged;
  QuantPlan plan;
  Report report;
};

Attempt attempt_conversion(const Groundwork& groundwork, const PrunedModel& pruned, const Host& host,
                           Warnings& warnings) {
  const ConvertOptions& options = groundwork.options;
  const Soc& soc = groundwork.soc;
  const OpenedSamples& samples = groundwork.samples;
  const QuantScheme& scheme = groundwork.scheme;
  const bool calibrates = scheme.mode == QuantMode::kInt8 && options.quant_params.empty();
  const bool needs_ranges = calibrates || options.ports.are_quantized();
  PlacedModel placed = place_model(pruned.model, samples, soc, options.cpu_nodes, needs_ranges, host);
  if (scheme.mode == QuantMode::kInt8 && !options.check.gates.min_npu_share) keep_short_steps_on_cpu(placed, soc);

  const auto assemble = [&](const QuantPlan& plan) { return assemble_model(placed, scheme, plan, options.ports, soc); };
  const auto container_size = [&](const QuantPlan& plan) {
    return std::ssize(seal_model(assemble(plan).model, samples, options));
  };
  const auto excess_of = [&](const QuantPlan& plan) -> int64_t {
    const bool has_limits = options.check.gates.max_size || options.check.gates.max_memory;
    return has_limits ? bytes_above_limits(assemble(plan).model, samples, options) : 0;
  };
  PlannedQuantization planned{.plan = groundwork.saved.value_or(QuantPlan{})};
  if (scheme.mode == QuantMode::kInt8)
    planned = plan_int8(options, soc, placed, samples, groundwork.saved, container_size, host, warnings);
  plan_packing(options, scheme, placed, samples, excess_of, host, planned);
  planned.plan.compression.kept_channels = pruned.kept;
  measure_sum_levels(placed, samples, scheme, host.workers, planned.plan);
  // The searches for a size did not count on them, and only an export would miss them.
  if (!scheme.for_export && !planned.plan.sum_levels.empty() && excess_of(planned.plan) > 0)
    planned.plan.sum_levels.clear();

  AssembledModel assembled = assemble(planned.plan);
  if (scheme.for_export) with_context("--for-export", [&] { check_exportable(assembled.model, *scheme.for_export); });
  auto staged =
      std::make_unique<StagedFile>(options.container_path(), seal_model(std::move(assembled.model), samples, options));

  // The report is about the file itself, opened as a device would open it, with the signature required.
  Report report{.source = pruned.model.source,
                .container = options.container_path(),
                .estimate = assembled.estimate,
                .calibration = planned.report,
                .pruning = report_on_pruning(groundwork.prepared, pruned)};
  Model reopened = read_container(staged->read_back(), matching_keys(options.keys), &report.file);
  report.facts = ModelFacts::of(reopened);
  const bool fitted_on_copies = samples.evaluation_repeats_calibration && (needs_ranges || soc.half_precision);
  report.accuracy = {.origin = samples.origin,
                     .used_in_search = pruned.used_reported_samples || placed.used_reported_samples ||
                                       planned.used_reported_samples || fitted_on_copies,
                     .task_was_guessed = samples.task_was_guessed};
  const LoadedContainer container(std::move(reopened));
  const std::vector<ShapeCheck> checks = checks_against_import(pruned.model, samples, container, host.workers.threads);
  measure_container(container, thinned_for_first_look(checks, options), options.check.thumbnails, host.workers,
                    report.accuracy, warnings);
  suggest_preprocessing(container, checks, host.workers, warnings);

  std::vector<OperationReport>& operations = report.facts.shapes.front().operations;
  const Graph& first_graph = placed.shapes.front().graph;
  const QuantPlan first_plan = plan_for_shape(planned.plan, placed.calibrated().graph, first_graph, soc);
  explain_float_layers(first_graph, first_plan, operations);
  const SampleSet& traceable = samples.shapes.front().reported;
  const bool has_float_twin = scheme.has_integer_weights() && !scheme.comes_with_model;
  if (has_float_twin && !options.reports.empty() && !traceable.empty()) {
    report.traced_samples = trace_layer_errors(first_graph, scheme, first_plan, traceable, host.workers, operations);
  }
  report.warnings = warnings.all();
  report.gates = judge_gates(options.check.gates, report);

  return {.staged = std::move(staged), .plan = std::move(planned.plan), .report = std::move(report)};
}

bool passes_accuracy_gates(const Groundwork& groundwork, const PrunedModel& pruned, const Host& host) {
  const Host quiet{.workers = host.workers, .cache = host.cache};
  Warnings unheard(quiet);
  const Report report = attempt_conversion(groundwork, pruned, quiet, unheard).report;
  Gates gates = groundwork.options.check.gates;
  gates.max_size = gates.max_memory = std::nullopt;
  gates.min_npu_share = std::nullopt;
  return std::ranges::all_of(judge_gates(gates, report), &GateResult::passed);
}

}  // namespace

Report convert(const ConvertOptions& options, const Host& host, const ProductWatch& watch) {
  Soc soc = load_soc(options.soc);
  if (options.for_export) restrict_to_export(soc, *options.for_export);
  check_options(options);
  if (options.fp16_arithmetic && soc.has_npu) {
    fail_as(ErrorKind::kUsage, "--fp16-arithmetic is for a target without an NPU, since beside one the CPU gets what ",
            "FP16 would spoil; use --soc=cpu");
  }
  check_destinations(options);
  Warnings warnings(host);

  PreparedModel prepared = prepare_model(options, soc, host, warnings);
  OpenedSamples samples = open_samples(options, prepared, host, warnings);
  if (prepared.shapes.front().ranged) settle_on_one_probe(prepared.shapes.front(), samples.shapes.front());
  const QuantScheme scheme = choose_scheme(options, prepared, host, warnings);
  const Graph& whole = prepared.shapes[samples.calibrated_shape()].graph;
  const std::optional<QuantPlan> saved = read_saved_plan(options, scheme, whole);
  const Groundwork groundwork{
      .options = options, .soc = soc, .prepared = prepared, .samples = samples, .scheme = scheme, .saved = saved};

  const auto passes_gates = [&](const PrunedModel& tried) { return passes_accuracy_gates(groundwork, tried, host); };
  const PrunedModel pruned = prune_model(options, prepared, samples, saved, passes_gates, host);
  const Attempt made = attempt_conversion(groundwork, pruned, host, warnings);

  std::string parameters;
  if (!options.save_quant_params.empty()) parameters = plan_to_json(made.plan, whole);
  host.workers.stop_point();
  if (watch) watch(made.staged->read_back().view(), parameters);
  if (!parameters.empty()) write_file(options.save_quant_params, parameters);
  write_reports(made.report, options.reports);
  if (made.report.passed()) made.staged->commit();
  return made.report;
}

}  // namespace omf
