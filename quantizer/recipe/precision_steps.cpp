// The steps that revert layers to float when no gate asks for it.

#include <algorithm>

#include "quantizer/recipe/steps.h"
#include "quantizer/rescue.h"

namespace omf {

void ensure_mixed_precision(const RecipeContext& context, Candidate& candidate) {
  if (candidate.mixed_precision) return;
  ensure_profile(context, candidate);
  candidate.mixed_precision.emplace(context.graph, *candidate.profile, candidate.analysis, candidate.plan,
                                    context.options.budget);
}

std::optional<Proposal> propose_mixed_precision(const RecipeContext& context, const Candidate& best) {
  // Each round costs a measurement, and the predictions are seldom off by so much that more are needed.
  constexpr int kMostRounds = 3;
  // A gate on the task says how much accuracy is wanted, so nothing is spent beyond what its own search needs.
  if (context.options.gates.are_on_task()) return std::nullopt;
  const RecipeBudget& budget = context.options.budget;
  const double max_float_share = budget.max_float_share.value_or(RecipeBudget::kDefaultFloatShare);

  Candidate mixed = best;
  ensure_mixed_precision(context, mixed);
  MixedPrecision& precision = *mixed.mixed_precision;
  const double predicted_before = precision.remaining_loss();
  bool changed = precision.revert_cheap_parts(mixed.plan, max_float_share);
  double loss = best.loss.shortfall() * (predicted_before > 0 ? precision.remaining_loss() / predicted_before : 1);

  std::optional<Loss> measured;
  for (int round = 0; round < kMostRounds && loss > budget.target_loss; ++round) {
    const MixedPrecision::Goal goal{.loss_share_left = share_to_leave(loss, budget.target_loss),
                                    .max_float_share = max_float_share,
                                    .must_pay = true};
    if (!precision.revert_toward(mixed.plan, goal)) break;
    changed = true;
    fit_again(context, mixed);
    measured = context.held_back.measure(mixed.quantized());
    loss = measured->shortfall();
  }
  mixed.budget_ended_search = loss > budget.target_loss && precision.ran_out_of_budget();
  if (!changed && !mixed.budget_ended_search) return std::nullopt;
  if (!changed) return Proposal{.candidate = std::move(mixed), .keep = Keep::kNever, .loss = best.loss};
  if (!measured) fit_again(context, mixed);
  return Proposal{.candidate = std::move(mixed), .loss = measured};
}

/// The guard that the named methods have too. It knows no cap, so it only gets what mixed precision has left.
std::optional<Proposal> propose_rescue(const RecipeContext& context, const Candidate& best) {
  Candidate rescued = best;
  if (!rescue_plan(*best.analysis, rescued.plan, best.fitting, context.workers)) return std::nullopt;
  fit_again(context, rescued);
  return Proposal{.candidate = std::move(rescued), .keep = Keep::kAlways};
}

}  // namespace omf
