#pragma once

#include "quantizer/plan.h"

/// Quantization parameters as JSON that people can edit; see docs/quantization.md.
namespace omf {

/// `graph` is the optimized float graph that the plan was made for.
std::string plan_to_json(const QuantPlan& plan, const Graph& graph);

/// Whether the file is for a graph that has been through split_for_integer_kernels(). False if it is damaged.
bool plan_file_has_split_layers(const std::string& path);

/// Throws if the file belongs to another graph, or does not describe this one.
QuantPlan read_plan_file(const std::string& path, const Graph& graph);

}  // namespace omf
