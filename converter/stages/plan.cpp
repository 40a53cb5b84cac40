#include "converter/stages/plan.h"

#include "calibration/statistics/input_drift.h"
#include "converter/choices.h"
#include "quantizer/compress.h"
#include "quantizer/float_part.h"
#include "quantizer/packing/packing.h"
#include "quantizer/quantize.h"

namespace omf {
namespace {

QuantPlan plan_from_file(QuantPlan plan, const std::string& path, const Graph& graph, const Constraints& constraints,
                         const SampleSet& calibration, const Host& host, Warnings& warnings) {
  if (calibration.empty() && (plan.compensated_rounding || plan.bias_correction))
    warnings.add("without --calib the weight rounding and bias correction of --quant-params cannot be fitted again");
  with_context(path, [&] { refit(graph, plan, constraints, calibration, host.workers); });
  return plan;
}

}  // namespace

std::string QuantScheme::name() const {
  return comes_with_model && mode == QuantMode::kNone ? "as in the model" : name_in(kQuantModes, mode);
}

QuantScheme choose_scheme(const ConvertOptions& options, const PreparedModel& model, const Host& host,
                          Warnings& warnings) {
  QuantScheme scheme{.mode = options.quant, .keep_float = options.keep_float, .for_export = options.for_export};
  const bool has_ranges = !options.calib.empty() || !options.quant_params.empty();
  scheme.comes_with_model = is_quantized(model.shapes.front().graph);
  if (scheme.comes_with_model && scheme.mode != QuantMode::kNone) {
    const bool has_float_part = has_float_layers(model.shapes.front().graph);
    host.notice(has_float_part
                    ? "the model is partly quantized; its own scales are kept, and --quant applies to the rest"
                    : "the model is already quantized; its own scales are kept");
    if (!has_float_part) scheme.mode = QuantMode::kNone;
  }
  if (scheme.mode == QuantMode::kInt8 && !has_ranges) {
    warnings.add(
        "no calibration data, so only the weights are INT8; give --calib with about 100 real samples for full INT8");
    scheme.mode = QuantMode::kWeightInt8;
  }
  scheme.fp16_arithmetic = options.fp16_arithmetic && scheme.mode == QuantMode::kFp16;
  const bool uses_parameter_files = !options.quant_params.empty() || !options.save_quant_params.empty();
  const bool is_as_asked = !scheme.comes_with_model && scheme.mode == options.quant;
  require(is_as_asked || !uses_parameter_files, "quantization parameters need a float model, and --calib to make them");
  return scheme;
}

PlannedQuantization plan_int8(const ConvertOptions& options, const Soc& soc, const PlacedModel& model,
                              const OpenedSamples& samples, const std::optional<QuantPlan>& saved,
                              const ContainerSize& container_size, const Host& host, Warnings& warnings) {
  const Graph& graph = model.calibrated().graph;
  const ShapeSamples& own = samples.shapes[model.calibrated_index];
  if (!own.calibration.empty()) {
    for (const std::string& text : sample_warnings(Signature::of(graph, graph.inputs), own.calibration, own.evaluation))
      warnings.add(text);
  }

  const bool reports_on_calibration = samples.origin == SampleOrigin::kCalibration;
  const Constraints constraints{
      .soc = soc, .keep_float = options.keep_float, .needs_fixed_scales = options.for_export.has_value()};
  if (saved) {
    const QuantPlan plan =
        plan_from_file(*saved, options.quant_params, graph, constraints, own.calibration, host, warnings);
    return {.plan = plan,
            .report = {.method = "parameter file",
                       .samples = own.calibration.size(),
                       .float_shares = float_shares(graph, plan)},
            .used_reported_samples = reports_on_calibration};
  }

  const Gates& gates = options.check.gates;
  const std::optional<Head>& head = model.calibrated().head;
  const QuantizeOptions goals{
      .constraints = constraints,
      .rule = options.calib_method,
      .task = ModelTask{.task = own.task, .head = head ? std::optional(head->graph) : std::nullopt},
      .gates = {.min_cosine = gates.min_cosine,
                .min_agreement = gates.min_agreement,
                .min_metric = gates.min_metric,
                .max_metric_drop = gates.max_metric_drop},
      .gate_samples = own.reported.empty() ? own.calibration : own.reported,
      .max_bytes = gates.max_size,
      .file_bytes = container_size,
      .budget = {.max_float_share = options.max_float_share}};
  Quantization found = plan_quantization(graph, model.calibrated().statistics, own.calibration, goals, host.workers);
  if (!found.skipped.empty()) {
    warnings.add(cat(found.skipped.size(), " calibration sample(s), such as ", found.skipped.name(0),
                     ", drive a layer far beyond its usual range; clipping them measured better than covering them"));
  }
  const FloatShares in_float = float_shares(graph, found.plan);
  return {.plan = std::move(found.plan),
          .report = {.method = name_in(kCalibrationMethods, options.calib_method),
                     .samples = own.calibration.size(),
                     .held_back_samples = found.held_back_samples,
                     .recipe = std::move(found.steps),
                     .float_shares = in_float,
                     .budget_ended_search = found.budget_ended_search},
          .used_reported_samples = reports_on_calibration || found.used_gate_samples};
}

Graph apply_scheme(Graph equalized, const QuantScheme& scheme, const QuantPlan& plan) {
  Graph graph = std::move(equalized);
  switch (scheme.mode) {
    case QuantMode::kNone:
      break;
    case QuantMode::kFp16:
      compress_layers(graph, NumberFormat::fp16(), scheme.keep_float);
      compress_tables(graph, NumberFormat::fp16(), scheme.keep_float);
      break;
    case QuantMode::kWeightInt8:
    case QuantMode::kWeightInt4:
      apply_packing(graph, plan.compression.packing);
      compress_layers(graph, NumberFormat::int8(), scheme.keep_float);
      compress_tables(graph, NumberFormat::int8(), scheme.keep_float);
      break;
    case QuantMode::kInt8:
      graph = apply_plan(std::move(graph), plan);
      apply_packing(graph, plan.compression.packing);
      compress_tables(graph, NumberFormat::int8(), scheme.keep_float);
      break;
  }
  if (scheme.mode != QuantMode::kNone)
    compress_bodies(graph, scheme.mode == QuantMode::kFp16 ? NumberFormat::fp16() : NumberFormat::int8(),
                    scheme.keep_float);
  return graph;
}

}  // namespace omf
