// The steps that choose ranges and equalization. Each makes a whole new plan, so they come first.

#include <algorithm>
#include <cmath>

#include "calibration/statistics/outliers.h"
#include "quantizer/recipe/steps.h"
#include "quantizer/sensitivity/range_search.h"
#include "quantizer/sensitivity/scale_search.h"

namespace omf {
namespace {

/// What the parameter file says of a range that was chosen by its predicted loss.
constexpr const char* kLeastLossRule = "least loss";

/// Clipping real inputs is a risk that a small gain is not worth.
constexpr double kClearlyLessLoss = 0.8;

/// Whether so many are held back that a hard one is likely among them, and they can tell how much room ranges need.
bool can_judge_room(const HeldBackSamples& held_back) {
  constexpr size_t kFewest = 8;
  return held_back.size() >= kFewest;
}

Candidate with_plan(Candidate candidate, QuantPlan plan) {
  candidate.plan = std::move(plan);
  candidate.plan.skips_outliers = !candidate.skipped.empty();
  return candidate;
}

Candidate with_ranges_of_least_loss(const RecipeContext& context, const Candidate& candidate) {
  const Analysis& analysis = *candidate.analysis;
  const std::vector<std::string> names = tensor_names(analysis.graph());
  const std::vector<Range> ranges =
      choose_ranges(analysis.groups(), names, *candidate.profile, analysis.gains(), context.workers);
  return with_plan(candidate, analysis.plan(ranges, kLeastLossRule, context.options.constraints));
}

/// Equalization moves error from the activations to the weights, where compensated rounding takes most of it out. So
/// the two are judged together.
Candidate equalized(const RecipeContext& context, Candidate candidate, const Statistics& statistics) {
  ChannelGains gains = gains_of_least_loss(context.graph, statistics, *candidate.profile,
                                           context.options.constraints.soc, context.workers);
  candidate.analysis = std::make_shared<Analysis>(context.graph, statistics, std::move(gains));
  candidate = with_ranges_of_least_loss(context, candidate);
  round_with_compensation(context, candidate);
  return candidate;
}

}  // namespace

void ensure_profile(const RecipeContext& context, Candidate& candidate) {
  if (candidate.profile != nullptr) return;
  candidate.profile = std::make_shared<SensitivityProfile>(
      measure_profile(context.graph, candidate.analysis->original_statistics(), candidate.fitting, context.workers));
}

std::optional<Proposal> propose_minmax_ranges(const RecipeContext& context, const Candidate& best) {
  const Constraints& constraints = context.options.constraints;
  const Statistics statistics = collect_statistics(context.graph, best.fitting, context.workers);
  Candidate start = best;
  start.analysis =
      std::make_shared<Analysis>(context.graph, statistics, needed_gains(context.graph, statistics, constraints.soc));
  start = with_plan(start, start.analysis->plan(RangeRule::kMinMax, constraints));
  fit_again(context, start);
  return Proposal{.candidate = std::move(start), .keep = Keep::kAlways};
}

std::optional<Proposal> propose_range_rule(const RecipeContext& context, const Candidate& best) {
  const bool equalization_was_kept = best.plan.compensated_rounding;
  if (equalization_was_kept) return std::nullopt;
  Candidate changed = best;
  ensure_profile(context, changed);
  changed = with_ranges_of_least_loss(context, changed);
  fit_again(context, changed);
  return Proposal{.candidate = std::move(changed)};
}

std::optional<Proposal> propose_equalization(const RecipeContext& context, const Candidate& best) {
  Candidate changed = best;
  ensure_profile(context, changed);
  return Proposal{.candidate = equalized(context, changed, best.analysis->original_statistics())};
}

/// Room for values beyond the samples costs resolution, and how much of it is needed depends on the model.
std::optional<Proposal> propose_tighter_ranges(const RecipeContext& context, const Candidate& best) {
  const bool falls_short = best.loss.worst > context.options.budget.target_loss;
  if (!falls_short || best.profile == nullptr || !can_judge_room(context.samples.held_back)) return std::nullopt;
  const Candidate bold{.fitting = best.fitting,
                       .skipped = best.skipped,
                       .profile = std::make_shared<SensitivityProfile>(best.profile->without_caution())};
  Candidate tighter = equalized(context, bold, best.analysis->original_statistics());
  const Loss loss = context.held_back.measure(tighter.quantized());
  const bool is_clearly_better = loss.total < kClearlyLessLoss * best.loss.total;
  return Proposal{
      .candidate = std::move(tighter), .keep = is_clearly_better ? Keep::kAlways : Keep::kNever, .loss = loss};
}

/// Leaves the outliers out of all fitting, if the other samples gain clearly more by that than they lose.
std::optional<Proposal> propose_skipping_outliers(const RecipeContext& context, const Candidate& best) {
  constexpr size_t kSamplesOfEachKind = 16;
  if (best.loss.worst <= context.options.budget.target_loss) return std::nullopt;
  const SampleSet outliers = outlying_samples(context.graph, context.calibration, context.workers);
  const FittingSamples typical = best.fitting.without(outliers);
  if (typical.size() == best.fitting.size()) return std::nullopt;
  const Statistics statistics = collect_statistics(context.graph, typical, context.workers);
  const auto profile =
      std::make_shared<SensitivityProfile>(measure_profile(context.graph, statistics, typical, context.workers));
  Proposal proposal{.candidate =
                        equalized(context, {.fitting = typical, .skipped = outliers, .profile = profile}, statistics)};

  // The held-back samples may be too few to hold an outlier. So the cost of clipping is measured on the outliers
  // themselves, which the proposal has not been fitted to either, and each kind is weighed by its share.
  const Soc& soc = context.options.constraints.soc;
  const SampleSet held_back = context.samples.held_back.without(outliers);
  const SampleSet& usual = held_back.empty() ? typical : held_back;
  LossMeter on_typical(context.graph, usual.spread(kSamplesOfEachKind), soc, context.workers);
  LossMeter on_outliers(context.graph, outliers.spread(kSamplesOfEachKind), soc, context.workers);
  const double outlier_share = static_cast<double>(outliers.size()) / static_cast<double>(context.calibration.size());
  const auto overall_loss = [&](const Candidate& candidate) {
    const Graph quantized = candidate.quantized();
    return std::lerp(on_typical.measure(quantized).total, on_outliers.measure(quantized).total, outlier_share);
  };
  const bool is_clearly_better = overall_loss(proposal.candidate) < kClearlyLessLoss * overall_loss(best);
  proposal.keep = is_clearly_better ? Keep::kAlways : Keep::kNever;
  return proposal;
}

/// The held-back samples have done their choosing by now. Where samples are few, they hold much of what is known about
/// how far values go, so the ranges are fitted once more, to all. Gains, weights and float layers stay.
std::optional<Proposal> propose_ranges_from_all_samples(const RecipeContext& context, const Candidate& best) {
  const bool has_predicted_ranges =
      std::ranges::any_of(best.plan.tensors, [](const auto& entry) { return entry.second.rule == kLeastLossRule; });
  const bool falls_short = best.loss.worst > context.options.budget.target_loss;
  const bool lacks_samples = !context.samples.held_back.empty() && !can_judge_room(context.samples.held_back);
  if (!has_predicted_ranges || !falls_short || !lacks_samples) return std::nullopt;

  const FittingSamples all(context.calibration.without(best.skipped));
  Candidate informed = best;
  informed.profile = std::make_shared<SensitivityProfile>(
      measure_profile(context.graph, collect_statistics(context.graph, all, context.workers), all, context.workers));
  const QuantPlan refitted = with_ranges_of_least_loss(context, informed).plan;

  Candidate changed = best;
  for (auto& [name, tensor] : changed.plan.tensors) {
    if (const TensorPlan* found = refitted.find_tensor(name)) tensor.range = found->range;
  }
  // A weight's scale must leave room for the bias, which is in units of the input's step.
  for (auto& [name, layer] : changed.plan.layers) layer.weights = {};
  fit_again(context, changed);
  return Proposal{.candidate = std::move(changed), .keep = Keep::kAlways};
}

}  // namespace omf
