#pragma once

#include "converter/stages/plan.h"

/// Adds to the report of each layer what the container does not hold.
namespace omf {

/// Says why each float layer of an INT8 model is float.
void explain_float_layers(const Graph& graph, const QuantPlan& plan, std::vector<OperationReport>& operations);

/// Measures the error that quantization causes at each layer, on a few of the samples. Returns how many.
size_t trace_layer_errors(const Graph& graph, const QuantScheme& scheme, const QuantPlan& plan,
                          const SampleSet& samples, const Workers& workers, std::vector<OperationReport>& operations);

}  // namespace omf
