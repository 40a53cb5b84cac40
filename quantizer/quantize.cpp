#include "quantizer/quantize.h"

#include <algorithm>

#include "calibration/statistics/outliers.h"
#include "quantizer/analysis.h"
#include "quantizer/bias_correction.h"
#include "quantizer/recipe/recipe.h"
#include "quantizer/recipe/sample_split.h"
#include "quantizer/rounding.h"

namespace omf {
namespace {

/// A plan from a file may have been made for another target, or with other flags.
void apply_constraints(const Graph& graph, QuantPlan& plan, const Constraints& constraints) {
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    LayerPlan& layer = plan.layers.at(node.name);
    if (const auto reason = constraints.float_reason(node)) {
      layer = LayerPlan::in_float(*reason);
    } else if (layer.is_integer()) {
      layer.per_tensor_weights = constraints.soc.needs_per_tensor_weights(node);
    }
  }
  if (constraints.soc.int8_between_layers) return;
  for (auto& [name, tensor] : plan.tensors) tensor.quantized_by_producer = false;
}

}  // namespace

Quantization plan_quantization(const Graph& graph, const Statistics& statistics, const SampleSet& samples,
                               const QuantizeOptions& options, const Workers& workers) {
  if (!options.rule) return run_recipe(graph, statistics, samples, options, workers);
  Analysis analysis(graph, statistics, Equalization::kWhereNeeded, options.constraints.soc);
  if (options.rule != RangeRule::kMinMax) analysis.fill_histograms(samples, workers);
  QuantPlan plan = analysis.plan(*options.rule, options.constraints);
  round_remaining_weights(analysis.graph(), plan);
  return {.plan = std::move(plan)};
}

void refit(const Graph& graph, QuantPlan& plan, const Constraints& constraints, const SampleSet& samples,
           const Workers& workers) {
  apply_constraints(graph, plan, constraints);
  const Graph equalized = equalize(graph, plan.gains);
  // The same samples as in the recipe, so that its parameters give its container again.
  SampleSet fitting = split_samples(samples).fitting;
  if (plan.skips_outliers) fitting = fitting.without(outlying_samples(graph, samples, workers));
  if (plan.compensated_rounding && !fitting.empty()) CompensatedRounding(equalized, fitting, workers).fit(plan);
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
