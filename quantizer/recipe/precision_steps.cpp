// The steps that revert layers to float when no gate asks for it.

#include <algorithm>

#include "quantizer/recipe/steps.h"
#include "quantizer/rescue.h"

namespace omf {

std::optional<Proposal> propose_mixed_precision(const RecipeContext& context, const Candidate& best) {
  // Each round costs a measurement, and the estimates are seldom off by so much that more are needed.
  constexpr int kMostRounds = 4;
  // Sensitivities do not quite add up, so the first round goes at most halfway and then sees what that has brought.
  constexpr double kLeastLeftByFirstRound = 0.5;
  const RecipeBudget& budget = context.options.budget;
  const bool gate_needs_sensitivities = context.options.min_cosine.has_value();
  if (best.loss.total <= budget.negligible_loss && !gate_needs_sensitivities) return std::nullopt;

  Candidate mixed = best;
  QuantPlan& plan = mixed.plan;
  MixedPrecision& precision =
      mixed.mixed_precision.emplace(best.analysis, plan, context.options, best.fitting, context.workers);
  precision.refine_ranges(plan, best.fitting, context.workers);
  precision.revert_cheap_parts(plan, budget.max_cheap_float_share);

  Loss loss = context.held_back.measure(mixed.quantized());
  for (int round = 0; round < kMostRounds && loss.worst > budget.target_loss; ++round) {
    double share_left = share_to_leave(loss.worst, budget.target_loss);
    if (round == 0) share_left = std::max(share_left, kLeastLeftByFirstRound);
    if (!precision.revert_toward(plan, {.loss_share_left = share_left, .max_float_share = budget.max_float_share}))
      break;
    loss = context.held_back.measure(mixed.quantized());
  }

  // Ranges may have moved, and with them the room for each bias.
  for (auto& [name, layer] : plan.layers) layer.weights = {};
  fit_again(context, mixed);
  return Proposal{.candidate = std::move(mixed), .keep = Keep::kAlways};
}

/// The guard that the named methods have too. It knows no cap, so it only gets what mixed precision has left.
std::optional<Proposal> propose_rescue(const RecipeContext& context, const Candidate& best) {
  Candidate rescued = best;
  if (!rescue_plan(*best.analysis, rescued.plan, best.fitting, context.workers)) return std::nullopt;
  fit_again(context, rescued);
  return Proposal{.candidate = std::move(rescued), .keep = Keep::kAlways};
}

}  // namespace omf
