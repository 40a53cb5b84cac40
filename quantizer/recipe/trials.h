#pragma once

#include <vector>

#include "quantizer/plan.h"
#include "quantizer/sample_uses.h"

/// A trial measures the loss when one part of a graph alone is quantized. It serves for weights of few bits, whose
/// errors are too large for the predictions of sensitivity/profile.h.
namespace omf {

/// Loss::total for each of many plans that change little of `graph`. Only what follows a change is run again. All else
/// runs in FP32, since an NPU's FP16 would add the same loss to every trial, and drown the smaller ones.
std::vector<double> trial_losses(const Graph& graph, const std::vector<QuantPlan>& plans, const FittingSamples& samples,
                                 const Workers& workers);

/// Gives each layer a trial of its own or, if there are too many for that, shares one among neighbours.
std::vector<std::vector<const Node*>> share_out_trials(const Graph& graph, const std::vector<const Node*>& layers);

/// A rough measure of the time that a node takes in float, in multiply-accumulates.
double float_effort(const Graph& graph, const Node& node);
double float_effort(const Graph& graph);

}  // namespace omf
