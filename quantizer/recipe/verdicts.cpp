#include "quantizer/recipe/verdicts.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "optimizer/rewriter.h"
#include "quantizer/sensitivity/plan_losses.h"

namespace omf {
namespace {

/// From this many samples on, chance moves a loss by less than the steps do.
constexpr int64_t kEnoughSamples = 24;
/// Nor does it often move the mean of that many runs by more than this factor.
constexpr double kClearDifference = 1.25;

bool has_few_samples(const RecipeContext& context) {
  const int64_t samples = std::ssize(context.samples.held_back);
  return samples > 0 && samples < kEnoughSamples;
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

/// The float graph with a candidate's weights and biases.
Graph only_weights_rounded(const Candidate& candidate) {
  QuantPlan plan{.layers = candidate.plan.layers};
  for (auto& [name, layer] : plan.layers) layer.precision = Precision::floating(layer.precision.weights);
  return apply_plan(candidate.analysis->graph(), plan);
}

/// The quantized graph with its ranges wider by a hair. Each `draw` from 1 on rounds the activations in another way,
/// which is as good.
Graph rounded_differently(const RecipeContext& context, Candidate candidate, int draw) {
  // It moves a value of middling size by a third of a level, and those that follow from it by more.
  constexpr float kHair = 0.003F;
  const float factor = 1 + kHair * static_cast<float>(draw);
  for (auto& [name, tensor] : candidate.plan.tensors) {
    // That may be a range in which pixels are exact.
    const bool is_as_observed = tensor.range.low == tensor.observed.low && tensor.range.high == tensor.observed.high;
    if (!is_as_observed) tensor.range = {.low = tensor.range.low * factor, .high = tensor.range.high * factor};
  }
  fit_again(context, candidate);  // Corrected biases also make up for how flat areas happen to round.
  return candidate.quantized();
}

/// A candidate's loss over the best one's, on several roundings. The mean is a geometric one, since a single hard
/// sample can make one draw lose ten times as much as the next.
double mean_loss_ratio(const RecipeContext& context, const Candidate& candidate, const Candidate& best) {
  const int64_t draws = kEnoughSamples / std::ssize(context.samples.held_back);
  double product = candidate.loss.total / best.loss.total;
  for (int draw = 1; draw < draws; ++draw) {
    product *= context.held_back.measure(rounded_differently(context, candidate, draw)).total /
               context.held_back.measure(rounded_differently(context, best, draw)).total;
  }
  return std::pow(product, 1 / static_cast<double>(draws));
}

}  // namespace

bool deserves_keeping(const RecipeContext& context, const Candidate& candidate, const Candidate& best, Keep rule) {
  if (rule == Keep::kAlways || rule == Keep::kNever) return rule == Keep::kAlways;
  const bool is_better = candidate.loss.total < best.loss.total;
  const bool is_surprising = rule == (is_better ? Keep::kIfClearlyBetter : Keep::kUnlessClearlyWorse);
  if (!is_surprising || !has_few_samples(context) || !falls_short(context, best)) return is_better;
  const double ratio = mean_loss_ratio(context, candidate, best);
  return ratio < (rule == Keep::kUnlessClearlyWorse ? kClearDifference : 1 / kClearDifference);
}

Keep rule_for_new_weights(const RecipeContext& context, const Candidate& candidate, const Candidate& best) {
  if (has_few_samples(context)) return Keep::kUnlessClearlyWorse;
  const auto lost = [&](const Candidate& which) {
    return context.held_back.measure(only_weights_rounded(which)).total;
  };
  return lost(candidate) < lost(best) ? Keep::kAlways : Keep::kNever;
}

RangeJudge::RangeJudge(const RecipeContext& context, const Candidate& present)
    : context_(context),
      profile_(*present.profile),
      clipping_(measured_clipping(present)),
      rounding_(std::max(0.0, present.loss.total - clipping_)),
      predicted_rounding_(predicted_rounding(present)) {}

double RangeJudge::gain_of(const Candidate& other) const {
  // Held-back samples seldom show all that rare inputs lose to clipping.
  constexpr double kWeightOfClipping = 1.5;
  const double saved = rounding_ * (1 - predicted_rounding(other) / predicted_rounding_);
  return saved - kWeightOfClipping * std::max(0.0, measured_clipping(other) - clipping_);
}

double RangeJudge::measured_clipping(const Candidate& candidate) const {
  return context_.held_back.measure(only_clipped(candidate)).total;
}

double RangeJudge::predicted_rounding(const Candidate& candidate) const {
  return predict_rounding_loss(profile_, *candidate.analysis, candidate.plan);
}

}  // namespace omf
