// The steps that choose ranges and equalization. Each makes a whole new plan, so they come first.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "calibration/statistics/outliers.h"
#include "quantizer/recipe/steps.h"
#include "quantizer/recipe/verdicts.h"
#include "quantizer/sensitivity/plan_losses.h"
#include "quantizer/sensitivity/range_search.h"
#include "quantizer/sensitivity/scale_search.h"

namespace omf {
namespace {

/// What the parameter file says of a range that was chosen by its predicted loss.
constexpr const char* kLeastLossRule = "least loss";

/// Nothing before the step of weight rounding sets this but equalized().
bool is_equalized(const Candidate& candidate) { return candidate.plan.compensated_rounding; }

Candidate with_plan(Candidate candidate, QuantPlan plan) {
  candidate.plan = std::move(plan);
  candidate.plan.skips_outliers = !candidate.skipped.empty();
  return candidate;
}

Candidate with_ranges_of_least_loss(const RecipeContext& context, const Candidate& candidate) {
  const Analysis& analysis = *candidate.analysis;
  const std::vector<std::string> names = tensor_names(analysis.graph());
  const float widening = 1 + candidate.headroom.value_or(0) / static_cast<float>(candidate.profile->samples);
  const std::vector<Range> ranges =
      choose_ranges(analysis.groups(), names, *candidate.profile, analysis.gains(), widening, context.workers);
  std::set<std::string> harmless;
  for (size_t index = 0; index < ranges.size(); ++index) {
    const QuantizationGroup& group = analysis.groups()[index];
    const auto channels = channels_of(group, names, *candidate.profile, analysis.gains());
    if (group.needs_range() && channels &&
        predicted_loss(*channels, ranges[index]) < context.options.budget.target_loss)
      harmless.insert(group.direct_layers.begin(), group.direct_layers.end());
  }
  return with_plan(candidate, analysis.plan(ranges, kLeastLossRule, context.options.constraints, harmless));
}

Candidate with_gains_of_least_loss(const RecipeContext& context, Candidate candidate, const Statistics& statistics) {
  ChannelGains gains = gains_of_least_loss(context.graph, statistics, *candidate.profile,
                                           context.options.constraints.soc, context.workers);
  candidate.analysis = std::make_shared<Analysis>(context.graph, statistics, std::move(gains));
  return with_ranges_of_least_loss(context, candidate);
}

/// Equalization moves error from the activations to the weights, where compensated rounding takes most of it out. So
/// the two are judged together.
Candidate equalized(const RecipeContext& context, const Candidate& candidate, const Statistics& statistics) {
  Candidate changed = with_gains_of_least_loss(context, candidate, statistics);
  round_with_compensation(context, changed);
  return changed;
}

}  // namespace

SensitivityProfile measure_profile_like(const Candidate& candidate, const Graph& graph, const Statistics& statistics,
                                        const FittingSamples& samples, const Workers& workers) {
  SensitivityProfile profile = measure_profile(graph, statistics, samples, workers);
  if (candidate.has_tighter_ranges()) return profile.without_caution();
  return profile;
}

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
  if (is_equalized(best)) return std::nullopt;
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

/// Room for values beyond the samples costs resolution, and how much of it is needed depends on the model. So this
/// takes out the room that was predicted, and puts back what the held-back samples ask for.
std::optional<Proposal> propose_tighter_ranges(const RecipeContext& context, const Candidate& best) {
  // With 48 samples, these widen the ranges by a fiftieth to a sixth.
  constexpr std::array kHeadrooms{1.0F, 2.0F, 4.0F, 8.0F};
  const bool can_be_judged = best.profile != nullptr && !context.samples.held_back.empty();
  if (!can_be_judged || !falls_short_despite_budget(context, best)) return std::nullopt;
  const Candidate bold{.fitting = best.fitting,
                       .skipped = best.skipped,
                       .profile = std::make_shared<SensitivityProfile>(best.profile->without_caution()),
                       .headroom = kHeadrooms.front()};
  Candidate tighter = with_gains_of_least_loss(context, bold, best.analysis->original_statistics());
  if (!is_equalized(best)) {
    // More than the ranges has changed, and only the whole loss can tell.
    round_with_compensation(context, tighter);
    return Proposal{.candidate = std::move(tighter)};
  }

  const RangeJudge judge(context, best);
  double gain = judge.gain_of(tighter);
  for (const float headroom : std::span(kHeadrooms).subspan(1)) {
    Candidate roomier = tighter;
    roomier.headroom = headroom;
    roomier = with_ranges_of_least_loss(context, roomier);
    const double gain_with_room = judge.gain_of(roomier);
    if (gain_with_room <= gain) break;
    gain = gain_with_room;
    tighter = std::move(roomier);
  }
  if (!(gain > 0)) return std::nullopt;
  round_with_compensation(context, tighter);
  return Proposal{.candidate = std::move(tighter), .keep = Keep::kAlways};
}

/// Leaves the outliers out of all fitting, if the other samples gain clearly more by that than they lose.
std::optional<Proposal> propose_skipping_outliers(const RecipeContext& context, const Candidate& best) {
  constexpr size_t kSamplesOfEachKind = 16;
  // Clipping real inputs is a risk that a small gain is not worth.
  constexpr double kClearlyLessLoss = 0.8;
  if (!falls_short(context, best)) return std::nullopt;
  const SampleSet outliers = outlying_samples(context.graph, context.calibration, context.workers);
  const FittingSamples typical = best.fitting.without(outliers);
  if (typical.size() == best.fitting.size()) return std::nullopt;
  const Statistics statistics = collect_statistics(context.graph, typical, context.workers);
  if (is_equalized(best)) {
    // What follows takes as long as all the steps before it. Often the outliers only widen channels that hardly matter.
    const double at_best = least_rounding_loss(*best.profile, *best.analysis, best.plan, statistics);
    if (at_best > kClearlyLessLoss * predict_rounding_loss(*best.profile, *best.analysis, best.plan))
      return std::nullopt;
  }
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

/// The held-back samples have chosen the kind of ranges by now. Where samples are few, they hold much of what is known
/// about how far values go and which of them matter, so gains and ranges are fitted once more, to all. No
/// samples are left to judge that on. Weights and biases are still not fitted to them.
std::optional<Proposal> propose_ranges_from_all_samples(const RecipeContext& context, const Candidate& best) {
  const bool lacks_samples = !context.samples.held_back.empty() && best.fitting.size() < kMostProfileSamples;
  if (!is_equalized(best) || !lacks_samples || !falls_short_despite_budget(context, best)) return std::nullopt;

  const FittingSamples all(context.calibration.without(best.skipped));
  const Statistics statistics = collect_statistics(context.graph, all, context.workers);
  SensitivityProfile profile = measure_profile_like(best, context.graph, statistics, all, context.workers);
  const Candidate informed{.fitting = best.fitting,
                           .skipped = best.skipped,
                           .profile = std::make_shared<SensitivityProfile>(std::move(profile)),
                           .headroom = best.headroom};
  return Proposal{.candidate = equalized(context, informed, statistics), .keep = Keep::kAlways};
}

}  // namespace omf
