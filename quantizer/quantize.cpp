#include "quantizer/quantize.h"

#include <algorithm>

#include "calibration/statistics/outliers.h"
#include "quantizer/analysis.h"
#include "quantizer/bias_correction.h"
#include "quantizer/float_part.h"
#include "quantizer/guards.h"
#include "quantizer/per_token.h"
#include "quantizer/recipe/recipe.h"
#include "quantizer/rescue.h"
#include "quantizer/rounding.h"
#include "quantizer/unseen_state.h"

namespace omf {
namespace {

/// A plan from a file may have been made for another target, with other flags, or by a release that had fewer guards.
void apply_constraints(const Graph& graph, QuantPlan& plan, const Constraints& constraints) {
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    LayerPlan& layer = plan.layers.at(node.name);
    if (constraints.rule_out_int8(node)) {
      layer = LayerPlan::in_float(constraints.float_reason(graph, node).value(), NumberFormat::fp16(),
                                  FloatCause::kRuledOut);
    } else if (layer.is_integer()) {
      layer.per_tensor_weights = constraints.soc.needs_per_tensor_weights(node);
    }
  }
  constrain_sequence_plan(graph, plan, constraints);
  keep_epsilons_in_float(graph, plan);
  if (constraints.soc.int8_between_layers) return;
  for (auto& [name, tensor] : plan.tensors) tensor.quantized_by_producer = false;
}

Quantization calibrate(const Graph& graph, const Statistics& statistics, const SampleSet& samples,
                       const QuantizeOptions& options, const Workers& workers) {
  if (!options.rule) return run_recipe(graph, samples, options, workers);
  // One rule leaves nothing to choose, so no samples are held back.
  const FittingSamples fitting(samples);
  Analysis analysis(graph, statistics, needed_gains(graph, statistics, options.constraints.soc));
  if (options.rule != RangeRule::kMinMax) analysis.fill_histograms(fitting, workers);
  QuantPlan plan = analysis.plan(*options.rule, options.constraints);
  round_remaining_weights(analysis.graph(), plan);
  if (rescue_plan(analysis, plan, fitting, workers)) round_remaining_weights(analysis.graph(), plan);
  return {.plan = std::move(plan)};
}

/// The part's results are not the model's answers, so the search cannot aim at a task or at a gate on accuracy.
Quantization plan_for_float_part(const Graph& whole, const SampleSet& samples, QuantizeOptions options,
                                 const Workers& workers) {
  const FloatPart part(whole);
  const SampleSet inputs = part.inputs_from(samples);
  options.task.reset();
  options.gates = {};
  options.gate_samples = inputs;
  Quantization found =
      calibrate(part.graph(), collect_statistics(part.graph(), inputs, workers), inputs, options, workers);
  // The rest of the model has to go on reading what it has always read.
  for (const std::string& name : part.inner_inputs()) {
    if (found.plan.tensors.contains(name)) found.plan.tensors.at(name).quantized_by_producer = false;
  }
  return found;
}

}  // namespace

Quantization plan_quantization(const Graph& graph, const Statistics& statistics, const SampleSet& samples,
                               const QuantizeOptions& options, const Workers& workers) {
  if (is_quantized(graph)) return plan_for_float_part(graph, samples, options, workers);
  const std::optional<UnseenState> state = find_unseen_state(graph, samples);
  if (!state) return calibrate(graph, statistics, samples, options, workers);
  QuantizeOptions with_state = options;
  with_state.constraints.float_layers.insert(state->float_layers.begin(), state->float_layers.end());
  return calibrate(graph, collect_statistics(graph, state->samples, workers), state->samples, with_state, workers);
}

void refit(const Graph& graph, QuantPlan& plan, const Constraints& constraints, const SampleSet& samples,
           const Workers& workers) {
  const Graph equalized = equalize(graph, plan.gains);
  apply_constraints(equalized, plan, constraints);
  // The same samples as in the recipe, so that its parameters give its container again.
  const std::optional<UnseenState> state = find_unseen_state(graph, samples);
  const SampleSet& calibration = state ? state->samples : samples;
  FittingSamples fitting = split_samples(calibration).fitting;
  if (plan.skips_outliers) fitting = fitting.without(outlying_samples(graph, calibration, workers));
  if (plan.compensated_rounding && !fitting.empty()) {
    CompensatedRounding(equalized, fitting, workers, patch_choice(plan)).fit(plan);
    fit_per_token_weights(equalized, plan, fitting, workers);
  }
  round_remaining_weights(equalized, plan);
  if (plan.bias_correction && !fitting.empty()) correct_biases(equalized, plan, fitting, workers);
}

bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const bool has_rounded_weights = node.is_layer() && !graph.type(node.inputs[Layer::kWeights]).encoding.plain();
    return has_rounded_weights || graph.type(node.output()).is_quantized();
  });
}

}  // namespace omf
