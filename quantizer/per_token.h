#pragma once

#include <vector>

#include "optimizer/builder.h"
#include "quantizer/constraints.h"
#include "quantizer/plan.h"
#include "quantizer/sample_uses.h"

/// Layers that find a scale for each token as they run, and the INT8 products of attention and recurrent cells.
namespace omf {

/// Whether it is attention or a recurrent cell.
bool can_have_int8_products(const Node& node);
/// Whether the graph has such a node.
bool is_sequence_model(const Graph& graph);

/// The layers of a sequence model that could have a scale per token: those on the CPU that work on one axis of
/// positions, unless the constraints or a guard keep them in float.
std::vector<const Node*> per_token_candidates(const Graph& graph, const Constraints& constraints);
/// The attention and the recurrent cells that would gain from INT8 products.
std::vector<const Node*> int8_product_candidates(const Graph& graph, const Constraints& constraints);

/// Takes from a plan the scales per token and the INT8 products that the constraints do not allow.
void constrain_sequence_plan(const Graph& graph, QuantPlan& plan, const Constraints& constraints);

/// Fits the weights of the layers with a scale per token that have none yet, by compensated rounding.
void fit_per_token_weights(const Graph& graph, QuantPlan& plan, const FittingSamples& samples, const Workers& workers);

/// Gives a float layer the operands of a dynamic one. Requires a plan with a scale per token.
void make_layer_dynamic(Builder& builder, Node& layer, const LayerPlan& plan);
void apply_int8_products(Graph& graph, const QuantPlan& plan);

}  // namespace omf
