#include "quantizer/quantize.h"

#include "calibration/statistics/outliers.h"
#include "quantizer/bias_correction.h"
#include "quantizer/recipe.h"
#include "quantizer/rounding.h"

namespace omf {

Quantization plan_quantization(const Graph& graph, const Statistics& statistics, const SampleSet& samples,
                               const QuantizeOptions& options, const Workers& workers) {
  if (!options.rule) return run_recipe(graph, statistics, samples, options, workers);
  Analysis analysis(graph, statistics, Equalization::kGuard, options.constraints.soc);
  if (options.rule != RangeRule::kMinMax) analysis.count_values(samples, workers);
  QuantPlan plan = analysis.plan(*options.rule, options.constraints);
  round_remaining_weights(analysis.graph, plan);
  return {plan};
}

void refit(const Graph& graph, QuantPlan& plan, const Constraints& constraints, const SampleSet& samples,
           const Workers& workers) {
  for (const Node& node : graph.nodes) {
    const std::string reason = node.is_layer() ? constraints.against_int8(node) : "";
    if (node.is_layer() && plan.layers.at(node.name).int8)
      plan.layers[node.name].per_tensor = constraints.soc.needs_per_tensor_weights(node);
    if (!reason.empty()) plan.keep_float(node.name, reason, kHalfBits);
  }
  for (auto& [name, tensor] : plan.tensors) tensor.stored &= constraints.soc.int8_between_layers;
  const Graph equalized = equalize(graph, plan.gains);
  SampleSet fitted = SampleSplit(samples).fitted;
  if (plan.skips_outliers) fitted = fitted.without(outlying_samples(graph, samples, workers));
  if (plan.compensated_rounding && !fitted.empty()) CompensatedRounding(equalized, fitted, workers).fit(plan);
  round_remaining_weights(equalized, plan);
  if (plan.bias_correction && !fitted.empty()) correct_biases(equalized, plan, fitted, workers);
}

bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return graph.type(node.output()).is_quantized() ||
           (node.is_layer() && !graph.type(node.inputs[Layer::kWeights]).encoding.plain());
  });
}

}  // namespace omf
