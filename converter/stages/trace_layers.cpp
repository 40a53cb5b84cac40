#include "converter/stages/trace_layers.h"

#include <set>

#include "quantizer/equalize.h"
#include "quantizer/layer_errors.h"

namespace omf {

void explain_float_layers(const Graph& graph, const QuantPlan& plan, std::vector<OperationReport>& operations) {
  std::set<std::string> need_float_results;
  for (const Node& node : graph.nodes) {
    if (!plan.keeps_in_float(node) && plan.lacks_integer_result(graph, node)) need_float_results.insert(node.name);
  }
  for (OperationReport& operation : operations) {
    if (!operation.is_layer() || operation.is_int8()) continue;
    operation.float_reason = need_float_results.contains(operation.name)
                                 ? "its result is needed in float, which the target's INT8 layers cannot give"
                                 : plan.float_reason(operation.name);
  }
}

size_t trace_layer_errors(const Graph& graph, const QuantScheme& scheme, const QuantPlan& plan,
                          const SampleSet& samples, const Workers& workers, std::vector<OperationReport>& operations) {
  // Tracing runs each layer three times. Every sample gives a layer thousands of values, so a few are enough.
  constexpr size_t kTracedSamples = 4;
  const SampleSet traced = samples.spread(kTracedSamples);
  const Graph equalized = equalize(graph, plan.gains);
  auto errors = measure_layer_errors(equalized, apply_scheme(equalized, scheme, plan), plan, traced, workers);
  for (OperationReport& operation : operations) {
    const auto found = errors.find(operation.name);
    if (operation.is_layer() && found != errors.end()) operation.error = std::move(found->second);
  }
  return traced.size();
}

}  // namespace omf
