// The steps that choose ranges and equalization. Each makes a whole new plan, so they come first.

#include <algorithm>
#include <cmath>
#include <map>

#include "calibration/statistics/outliers.h"
#include "optimizer/rewriter.h"
#include "quantizer/recipe/steps.h"
#include "quantizer/sensitivity/plan_losses.h"
#include "quantizer/sensitivity/range_search.h"
#include "quantizer/sensitivity/scale_search.h"

namespace omf {
namespace {

/// What the parameter file says of a range that was chosen by its predicted loss.
constexpr const char* kLeastLossRule = "least loss";

bool falls_short(const RecipeContext& context, const Candidate& candidate) {
  return candidate.loss.worst > context.options.budget.target_loss;
}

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
  const std::vector<Range> ranges =
      choose_ranges(analysis.groups(), names, *candidate.profile, analysis.gains(), context.workers);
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

/// The float graph, clipped to a candidate's ranges but not rounded.
Graph only_clipped(const Candidate& candidate) {
  Graph graph = candidate.analysis->graph();
  std::map<ValueId, Range> ranges;
  for (const QuantizationGroup& group : candidate.analysis->groups()) {
    if (!group.needs_range()) continue;
    const Range range = candidate.plan.tensors.at(group.tensors.front()).range.with_zero();
    for (const ValueId id : group.sources) ranges[id] = range;
  }
  const auto clipped = [&](Rewriter& rw, ValueId id, const Range& range) {
    return rw.add(Unary{.function = {.kind = UnaryKind::kClip, .alpha = range.low, .beta = range.high}}, {id});
  };
  rewrite(graph, [&](Rewriter& rw, const Node& node) {
    const bool has_range = node.outputs.size() == 1 && ranges.contains(node.output());
    return has_range ? clipped(rw, rw.keep(node), ranges.at(node.output())) : kAbsent;
  });
  return graph;
}

/// On a few samples, what rounding loses is largely chance: two plans that are equally good can measure twice apart.
/// So only clipping, which has no such chance in it, is measured for both. The change in rounding is predicted.
bool gains_more_than_it_clips(const RecipeContext& context, const Candidate& tighter, const Candidate& best) {
  // Held-back samples seldom show all that rare inputs lose to clipping.
  constexpr double kWeightOfClipping = 1.5;
  const auto predicted = [&](const Candidate& candidate) {
    return predict_rounding_loss(*best.profile, *candidate.analysis, candidate.plan);
  };
  const double clipping_before = context.held_back.measure(only_clipped(best)).total;
  const double clipping_after = context.held_back.measure(only_clipped(tighter)).total;
  const double rounding_before = std::max(0.0, best.loss.total - clipping_before);
  const double saved = rounding_before * (1 - predicted(tighter) / predicted(best));
  return saved > kWeightOfClipping * std::max(0.0, clipping_after - clipping_before);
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

/// Room for values beyond the samples costs resolution, and how much of it is needed depends on the model.
std::optional<Proposal> propose_tighter_ranges(const RecipeContext& context, const Candidate& best) {
  if (!falls_short(context, best) || best.profile == nullptr || context.samples.held_back.empty()) return std::nullopt;
  const Candidate bold{.fitting = best.fitting,
                       .skipped = best.skipped,
                       .profile = std::make_shared<SensitivityProfile>(best.profile->without_caution()),
                       .has_tighter_ranges = true};
  Candidate tighter = with_gains_of_least_loss(context, bold, best.analysis->original_statistics());
  if (is_equalized(best) && !gains_more_than_it_clips(context, tighter, best)) return std::nullopt;
  round_with_compensation(context, tighter);
  // Without equalization before it, more than the ranges has changed, and only the whole loss can tell.
  return Proposal{.candidate = std::move(tighter), .keep = is_equalized(best) ? Keep::kAlways : Keep::kIfBetter};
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
/// about how far values go and which of them matter, so gains and ranges are fitted once more, to all. Weights and
/// biases are still not fitted to them.
std::optional<Proposal> propose_ranges_from_all_samples(const RecipeContext& context, const Candidate& best) {
  // With this many held back, the fitting samples are some twenty, and the others would add little.
  constexpr size_t kEnoughHeldBack = 8;
  const size_t held_back = context.samples.held_back.size();
  const bool lacks_samples = held_back > 0 && held_back < kEnoughHeldBack;
  if (!is_equalized(best) || !falls_short(context, best) || !lacks_samples) return std::nullopt;

  const FittingSamples all(context.calibration.without(best.skipped));
  const Statistics statistics = collect_statistics(context.graph, all, context.workers);
  SensitivityProfile profile = measure_profile(context.graph, statistics, all, context.workers);
  if (best.has_tighter_ranges) profile = profile.without_caution();
  const Candidate informed{.fitting = best.fitting,
                           .skipped = best.skipped,
                           .profile = std::make_shared<SensitivityProfile>(std::move(profile)),
                           .has_tighter_ranges = best.has_tighter_ranges};
  return Proposal{.candidate = equalized(context, informed, statistics)};
}

}  // namespace omf
