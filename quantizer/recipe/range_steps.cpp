// The steps that choose ranges and equalization. Each makes a whole new plan, so they come first.

#include <cmath>

#include "calibration/statistics/outliers.h"
#include "quantizer/recipe/steps.h"

namespace omf {
namespace {

std::shared_ptr<const Analysis> analyze(const RecipeContext& context, const FittingSamples& samples,
                                        const Statistics& statistics, Equalization equalization) {
  auto analysis = std::make_shared<Analysis>(context.graph, statistics, equalization, context.options.constraints.soc);
  analysis->fill_histograms(samples, context.workers);
  return analysis;
}

Candidate with_rule(const RecipeContext& context, Candidate candidate, RangeRule rule) {
  candidate.rule = rule;
  candidate.plan = candidate.analysis->plan(rule, context.options.constraints);
  candidate.plan.skips_outliers = !candidate.skipped.empty();
  round_remaining_weights(candidate.analysis->graph(), candidate.plan);
  return candidate;
}

/// The candidate under the rule that loses the least. KL is left out: it seldom wins for a whole graph, and is slow.
Proposal with_best_rule(const RecipeContext& context, const Candidate& candidate,
                        std::optional<Loss> minmax_loss = {}) {
  std::optional<Proposal> best;
  for (const RangeRule rule : {RangeRule::kMinMax, RangeRule::kPercentile, RangeRule::kMse}) {
    Candidate rival = with_rule(context, candidate, rule);
    const bool is_measured = rule == RangeRule::kMinMax && minmax_loss.has_value();
    const Loss loss = is_measured ? *minmax_loss : context.held_back.measure(rival.quantized());
    if (!best || loss.total < best->loss->total) best = Proposal{.candidate = std::move(rival), .loss = loss};
  }
  return std::move(*best);
}

/// A candidate that is fitted to these samples, and has no plan yet.
Candidate fitted_to(const RecipeContext& context, const FittingSamples& samples, Equalization equalization) {
  const Statistics statistics = collect_statistics(context.graph, samples, context.workers);
  return {.fitting = samples, .analysis = analyze(context, samples, statistics, equalization)};
}

}  // namespace

std::optional<Proposal> propose_minmax_ranges(const RecipeContext& context, const Candidate& best) {
  const Candidate start = fitted_to(context, best.fitting, Equalization::kWhereNeeded);
  return Proposal{.candidate = with_rule(context, start, RangeRule::kMinMax), .keep = Keep::kAlways};
}

std::optional<Proposal> propose_range_rule(const RecipeContext& context, const Candidate& best) {
  ensure(best.rule == RangeRule::kMinMax, "the range rule is chosen right after the MinMax step");
  return with_best_rule(context, best, best.loss);
}

std::optional<Proposal> propose_equalization(const RecipeContext& context, const Candidate& best) {
  Candidate equalized = best;
  equalized.analysis = analyze(context, best.fitting, best.analysis->original_statistics(), Equalization::kEverywhere);
  return with_best_rule(context, equalized);
}

/// Leaves the outliers out of all fitting, if the other samples gain clearly more by that than they lose.
std::optional<Proposal> propose_skipping_outliers(const RecipeContext& context, const Candidate& best) {
  // Clipping real inputs is a risk that a small gain is not worth.
  constexpr double kClearlyLessLoss = 0.8;
  constexpr size_t kSamplesOfEachKind = 16;
  const SampleSet outliers = outlying_samples(context.graph, context.calibration, context.workers);
  const FittingSamples typical = best.fitting.without(outliers);
  if (typical.size() == best.fitting.size()) return std::nullopt;
  Candidate narrow = fitted_to(context, typical, Equalization::kEverywhere);
  narrow.skipped = outliers;
  Proposal proposal = with_best_rule(context, narrow);

  // The held-back samples may be too few to hold both kinds, so each kind is measured by itself on all the calibration
  // samples, and weighed by its share.
  const Soc& soc = context.options.constraints.soc;
  const SampleSet& all = context.calibration;
  LossMeter on_typical(context.graph, all.without(outliers).spread(kSamplesOfEachKind), soc, context.workers);
  LossMeter on_outliers(context.graph, outliers.spread(kSamplesOfEachKind), soc, context.workers);
  const double outlier_share = static_cast<double>(outliers.size()) / static_cast<double>(all.size());
  const auto overall_loss = [&](const Candidate& candidate) {
    const Graph quantized = candidate.quantized();
    return std::lerp(on_typical.measure(quantized).total, on_outliers.measure(quantized).total, outlier_share);
  };
  const bool is_clearly_better = overall_loss(proposal.candidate) < kClearlyLessLoss * overall_loss(best);
  proposal.keep = is_clearly_better ? Keep::kAlways : Keep::kNever;
  return proposal;
}

}  // namespace omf
