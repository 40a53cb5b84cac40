// The steps that revert layers to float when no gate asks for it.

#include <algorithm>
#include <numeric>

#include "quantizer/recipe/steps.h"
#include "quantizer/rescue.h"

namespace omf {
namespace {

PlanLosses predicted_losses(const RecipeContext& context, const Candidate& candidate) {
  return predict_losses(context.graph, *candidate.profile, *candidate.analysis, candidate.plan);
}

PlanLosses predicted_losses_of_output(const RecipeContext& context, const Candidate& candidate, size_t output) {
  Graph alone = context.graph;
  alone.outputs = {context.graph.outputs[output]};
  alone.remove_dead_nodes();
  const SensitivityProfile profile = measure_profile_like(candidate, alone, candidate.analysis->original_statistics(),
                                                          candidate.fitting, context.workers);
  return predict_losses(context.graph, profile, *candidate.analysis, candidate.plan);
}

/// The worst output decides the verdict, and a budget spent on the sum over all outputs may go to those that pass
/// anyway. So the worst few are predicted one by one, and each counts by the square of its measured loss.
PlanLosses losses_of_worst_outputs(const RecipeContext& context, const Candidate& candidate) {
  // Each takes a profile of its own.
  constexpr size_t kMostOutputs = 3;
  // The held-back samples alone are too few to rank the outputs.
  LossMeter meter(context.graph, context.calibration.spread(kMostProfileSamples), context.options.constraints.soc,
                  context.workers);
  const std::vector<double> measured = meter.measure(candidate.quantized()).per_output;
  std::vector<size_t> worst_first(measured.size());
  std::iota(worst_first.begin(), worst_first.end(), 0);
  std::ranges::stable_sort(worst_first, std::greater(), [&](size_t output) { return measured[output]; });

  PlanLosses losses;
  double weight_of_others = 0;
  for (size_t rank = 0; rank < worst_first.size(); ++rank) {
    const size_t output = worst_first[rank];
    const double weight = measured[output] * measured[output];
    if (rank < kMostOutputs && measured[output] > context.options.budget.target_loss) {
      losses.add_scaled(predicted_losses_of_output(context, candidate, output), weight);
    } else {
      weight_of_others += weight;
    }
  }
  losses.add_scaled(predicted_losses(context, candidate), weight_of_others);
  return losses;
}

}  // namespace

bool falls_short_despite_budget(const RecipeContext& context, const Candidate& candidate) {
  // The target is a cautious one, so a near miss is not worth doubling the time of a conversion.
  constexpr double kWideMiss = 1.5;
  if (!falls_short(context, candidate)) return false;
  // Tighter ranges are the first of those steps. A lucky measurement after it must not call off the others.
  if (candidate.has_tighter_ranges()) return true;
  if (candidate.profile == nullptr || context.options.gates.are_on_task()) return true;
  const RecipeBudget& budget = context.options.budget;
  MixedPrecision precision(predicted_losses(context, candidate), candidate.analysis, candidate.plan, budget);
  const double before = precision.remaining_loss();
  QuantPlan plan = candidate.plan;
  precision.revert_toward(plan, {.max_float_share = budget.float_share_without_gate(), .must_pay = true});
  return candidate.loss.worst * precision.remaining_loss() >= kWideMiss * budget.target_loss * before;
}

void ensure_mixed_precision(const RecipeContext& context, Candidate& candidate) {
  if (candidate.mixed_precision) return;
  ensure_profile(context, candidate);
  const QuantizeOptions& options = context.options;
  const bool has_layers_to_choose = options.budget.max_float_share != 0;
  const bool aims_at_worst_output = context.graph.outputs.size() > 1 && !options.gates.are_on_task() &&
                                    has_layers_to_choose && falls_short(context, candidate);
  const PlanLosses losses =
      aims_at_worst_output ? losses_of_worst_outputs(context, candidate) : predicted_losses(context, candidate);
  candidate.mixed_precision.emplace(losses, candidate.analysis, candidate.plan, options.budget);
}

std::optional<Proposal> propose_mixed_precision(const RecipeContext& context, const Candidate& best) {
  // Each round costs a measurement, and the predictions are seldom off by so much that more are needed.
  constexpr int kMostRounds = 3;
  // A gate on the task says how much accuracy is wanted, so nothing is spent beyond what its own search needs.
  if (context.options.gates.are_on_task()) return std::nullopt;
  const RecipeBudget& budget = context.options.budget;
  const double max_float_share = budget.float_share_without_gate();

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
  return Proposal{.candidate = std::move(mixed), .keep = Keep::kUnlessClearlyWorse, .loss = measured};
}

/// The guard that the named methods have too. It knows no cap, so it only gets what mixed precision has left.
std::optional<Proposal> propose_rescue(const RecipeContext& context, const Candidate& best) {
  Candidate rescued = best;
  if (!rescue_plan(*best.analysis, rescued.plan, best.fitting, context.workers)) return std::nullopt;
  fit_again(context, rescued);
  return Proposal{.candidate = std::move(rescued), .keep = Keep::kAlways};
}

}  // namespace omf
