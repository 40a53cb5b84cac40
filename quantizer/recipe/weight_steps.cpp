// The steps that fit weights and biases to the samples.

#include "quantizer/bias_correction.h"
#include "quantizer/per_token.h"
#include "quantizer/recipe/steps.h"
#include "quantizer/recipe/verdicts.h"

namespace omf {
namespace {

void fit_cleared_weights(const RecipeContext& context, Candidate& candidate) {
  if (candidate.plan.compensated_rounding) {
    candidate.rounding->fit(candidate.plan);
    fit_per_token_weights(candidate.analysis->graph(), candidate.plan, candidate.fitting, context.workers);
  }
  round_remaining_weights(candidate.analysis->graph(), candidate.plan);
}

}  // namespace

void fit_again(const RecipeContext& context, Candidate& candidate) {
  fit_cleared_weights(context, candidate);
  if (candidate.plan.bias_correction) {
    correct_biases(candidate.analysis->graph(), candidate.plan, candidate.fitting, context.workers);
  }
}

void round_with_compensation(const RecipeContext& context, Candidate& candidate) {
  if (candidate.rounding == nullptr) {
    candidate.rounding = std::make_shared<CompensatedRounding>(candidate.analysis->graph(), candidate.fitting,
                                                               context.workers, patch_choice(candidate.plan));
  }
  candidate.plan.compensated_rounding = true;
  for (auto& [name, layer] : candidate.plan.layers) layer.weights = {};
  fit_again(context, candidate);
}

std::optional<Proposal> propose_compensated_rounding(const RecipeContext& context, const Candidate& best) {
  if (best.plan.compensated_rounding) return std::nullopt;
  Candidate changed = best;
  round_with_compensation(context, changed);
  return Proposal{.candidate = std::move(changed)};
}

/// It takes a backward pass for each sample, so it is only for models that need it.
std::optional<Proposal> propose_weighted_rounding(const RecipeContext& context, const Candidate& best) {
  const bool applies = best.plan.compensated_rounding && !best.plan.has_scales_per_token();
  if (!applies || !falls_short_despite_budget(context, best)) return std::nullopt;
  Candidate changed = best;
  changed.plan.weighted_rounding = true;
  changed.rounding = nullptr;
  round_with_compensation(context, changed);
  const Keep keep = rule_for_new_weights(context, changed, best);
  return Proposal{.candidate = std::move(changed), .keep = keep};
}

std::optional<Proposal> propose_bias_correction(const RecipeContext& context, const Candidate& best) {
  if (best.plan.bias_correction) return std::nullopt;
  Candidate changed = best;
  changed.plan.bias_correction = true;
  fit_again(context, changed);
  // Means from few samples, and from values that were clipped where that is harmless, do harm as often as good.
  return Proposal{.candidate = std::move(changed), .keep = Keep::kIfClearlyBetter};
}

}  // namespace omf
