#include "converter/stages/trace_layers.h"

#include "quantizer/equalize.h"
#include "quantizer/layer_errors.h"

namespace omf {

void explain_float_layers(const QuantPlan& plan, std::vector<OperationReport>& operations) {
  for (OperationReport& operation : operations) {
    if (operation.is_layer() && !operation.is_int8()) operation.float_reason = plan.float_reason(operation.name);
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
