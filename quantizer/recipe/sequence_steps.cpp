// The steps for transformers and recurrent networks.

#include <algorithm>

#include "quantizer/per_token.h"
#include "quantizer/recipe/steps.h"

namespace omf {
namespace {

double product_share(const Graph& graph, const std::vector<const Node*>& nodes) {
  double all = 1;  // Never zero, since it is divided by.
  for (const Node& node : graph.nodes) all += static_cast<double>(graph.multiply_accumulates(node));
  double part = 0;
  for (const Node* node : nodes) part += static_cast<double>(graph.multiply_accumulates(*node));
  return part / all;
}

/// Whether so few layers would be left with fixed scales that the search for their ranges is not worth its time.
bool is_nearly_all_per_token(const Graph& graph, const std::vector<const Node*>& per_token) {
  constexpr double kMostOfOthers = 0.1;
  std::vector<const Node*> others;
  for (const Node& node : graph.nodes) {
    if (node.is_layer() && std::ranges::count(per_token, &node) == 0) others.push_back(&node);
  }
  return product_share(graph, others) <= kMostOfOthers;
}

std::optional<Proposal> with_scales_per_token(const RecipeContext& context, Candidate candidate,
                                              const std::vector<const Node*>& layers) {
  if (layers.empty()) return std::nullopt;
  const Analysis& analysis = *candidate.analysis;
  std::vector<Smoothing> found = fit_smoothing(analysis.graph(), layers, candidate.fitting, context.workers);
  for (size_t index = 0; index < layers.size(); ++index) {
    if (found[index].gain.empty()) continue;
    candidate.plan.layers.at(layers[index]->name) = LayerPlan::with_scale_per_token(std::move(found[index]));
  }
  feed_float_layers_in_float(candidate.plan, analysis.groups());
  fit_again(context, candidate);
  return Proposal{.candidate = std::move(candidate)};
}

}  // namespace

std::optional<Proposal> propose_scales_per_token(const RecipeContext& context, const Candidate& best) {
  const Graph& graph = best.analysis->graph();
  const std::vector<const Node*> layers = per_token_candidates(graph, context.options.constraints);
  if (!is_nearly_all_per_token(graph, layers)) return std::nullopt;
  std::optional<Proposal> proposal = with_scales_per_token(context, best, layers);
  if (!proposal) return std::nullopt;
  // Layers that the guards have left in float lose nothing, so the loss alone would favour them.
  proposal->loss = context.held_back.measure(proposal->candidate.quantized());
  if (proposal->loss->shortfall() <= context.options.budget.target_loss) proposal->keep = Keep::kAlways;
  return proposal;
}

std::optional<Proposal> propose_some_scales_per_token(const RecipeContext& context, const Candidate& best) {
  if (best.loss.shortfall() <= context.options.budget.target_loss) return std::nullopt;
  const Graph& graph = best.analysis->graph();
  const std::vector<const Node*> layers = per_token_candidates(graph, context.options.constraints);
  const bool was_tried = is_nearly_all_per_token(graph, layers);
  return was_tried ? std::nullopt : with_scales_per_token(context, best, layers);
}

std::optional<Proposal> propose_int8_products(const RecipeContext& context, const Candidate& best) {
  // A loss that is above its target may still grow by this factor, for products that are within the budget for float,
  constexpr double kSmallGrowth = 1.2;
  // and by this one for those that are not. More than that is a fault of the model that 8 bits cannot hold.
  constexpr double kLargeGrowth = 4;
  const Graph& graph = best.analysis->graph();
  const std::vector<const Node*> nodes = int8_product_candidates(graph, context.options.constraints);
  if (nodes.empty()) return std::nullopt;
  Candidate changed = best;
  for (const Node* node : nodes) changed.plan.int8_products.insert(node->name);

  const RecipeBudget& budget = context.options.budget;
  const Loss loss = context.held_back.measure(changed.quantized());
  const bool may_stay_float =
      product_share(graph, nodes) <= budget.max_float_share.value_or(RecipeBudget::kDefaultFloatShare);
  const double allowed = may_stay_float ? std::max(budget.target_loss, kSmallGrowth * best.loss.shortfall())
                                        : kLargeGrowth * std::max(budget.target_loss, best.loss.shortfall());
  const Keep keep = loss.shortfall() <= allowed ? Keep::kAlways : Keep::kNever;
  return Proposal{.candidate = std::move(changed), .keep = keep, .loss = loss};
}

}  // namespace omf
