// The step that meets the gates on accuracy, with as little in float as it can.

#include <algorithm>

#include "quantizer/recipe/steps.h"

namespace omf {
namespace {

/// The last resort. False if all layers in float have float weights already.
bool give_float_layers_fp16_weights(QuantPlan& plan) {
  bool changed = false;
  for (auto& [name, layer] : plan.layers) {
    if (layer.is_integer() || layer.per_token || !layer.precision.weights.is_integer()) continue;
    layer = LayerPlan::in_float(layer.float_reason, NumberFormat::fp16(), layer.float_cause);
    changed = true;
  }
  return changed;
}

/// The most by which a gate is missed: what a candidate loses, over what it may lose. Up to 1, it passes them all.
double excess_over_gates(const Loss& loss, const AccuracyGates& gates) {
  // Shares of samples such as 45/50 - 44/50 should meet a limit of 0.02, though their floats differ in the last bit.
  constexpr double kRounding = 1e-12;
  double excess = 0;
  const auto compare = [&](double lost, double allowed) {
    excess = std::max(excess, lost / (std::max(allowed, 0.0) + kRounding));
  };
  if (gates.min_cosine) compare(loss.worst, 1 - *gates.min_cosine);
  if (gates.min_agreement) compare(1 - loss.agreement, 1 - *gates.min_agreement);
  if (!loss.metric) return excess;
  const double drop = loss.metric->before.value - loss.metric->after.value;
  if (gates.max_metric_drop) compare(drop, *gates.max_metric_drop);
  // Precision cannot make up for a float model that misses the gate itself.
  const bool is_within_reach = gates.min_metric && *gates.min_metric <= loss.metric->before.value;
  if (is_within_reach) compare(drop, loss.metric->before.value - *gates.min_metric);
  return excess;
}

/// Searches on the samples of one meter.
class GateSearch {
 public:
  GateSearch(const RecipeContext& context, LossMeter& meter) : context_(context), meter_(meter) {}

  /// Goes on until the gates are met, or cannot be. Whether that changed the candidate.
  bool run(Candidate& candidate) {
    double excess = excess_of(candidate);
    if (excess <= 1) return false;
    ensure_mixed_precision(context_, candidate);
    for (bool changed = false;; changed = true) {
      const Candidate failing = candidate;
      if (!give_up_speed(candidate, excess)) {
        candidate.budget_ended_search = candidate.mixed_precision->ran_out_of_budget();
        return changed;
      }
      candidate.budget_ended_search = false;
      if (!finish(candidate)) return true;
      excess = excess_of(candidate);
      if (excess > 1) continue;
      narrow_down(failing, candidate);
      return true;
    }
  }

 private:
  double excess_of(const Candidate& candidate) {
    return excess_over_gates(meter_.measure(candidate.quantized()), context_.options.gates);
  }

  /// False if it no longer fits the size limit.
  bool finish(Candidate& candidate) const {
    fit_again(context_, candidate);
    return shrink_to_size(context_, candidate);
  }

  /// Makes a candidate more accurate. False if there is no way left.
  bool give_up_speed(Candidate& candidate, double excess) const {
    // A round removes enough to be worth its measurement, and not so much that it overshoots far.
    constexpr double kLeastLeft = 0.25;
    constexpr double kMostLeft = 0.7;
    const MixedPrecision::Goal goal{.loss_share_left = std::clamp(share_to_leave(excess, 1), kLeastLeft, kMostLeft),
                                    .max_float_share = context_.options.budget.max_float_share};
    if (candidate.mixed_precision->revert_toward(candidate.plan, goal)) return true;
    if (!context_.options.budget.max_float_share && !candidate.plan.int8_products.empty()) {
      candidate.plan.int8_products.clear();
      return true;
    }
    const bool file_may_grow = !context_.options.max_bytes;
    return file_may_grow && give_float_layers_fp16_weights(candidate.plan);
  }

  /// Bisects the parts that the last round reverted, for the fewest that pass.
  void narrow_down(Candidate failing, Candidate& passing) {
    // Each costs a measurement, and this many leave at most a sixteenth of a round unused.
    constexpr int kMostBisections = 4;
    for (int round = 0; round < kMostBisections; ++round) {
      const size_t between = passing.mixed_precision->parts_reverted() - failing.mixed_precision->parts_reverted();
      if (between <= 1) return;
      Candidate middle = failing;
      middle.budget_ended_search = false;
      const MixedPrecision::Goal half{.most_parts = between / 2,
                                      .max_float_share = context_.options.budget.max_float_share};
      if (!middle.mixed_precision->revert_toward(middle.plan, half) || !finish(middle)) return;
      if (middle.mixed_precision->parts_reverted() >= passing.mixed_precision->parts_reverted()) return;
      Candidate& replaced = excess_of(middle) <= 1 ? passing : failing;
      replaced = std::move(middle);
    }
  }

  const RecipeContext& context_;
  LossMeter& meter_;
};

}  // namespace

std::optional<Proposal> propose_meeting_the_gate(const RecipeContext& context, const Candidate& best) {
  const QuantizeOptions& options = context.options;
  if (options.gates.flags().empty()) return std::nullopt;
  Candidate candidate = best;
  const bool used_held_back = GateSearch(context, context.held_back).run(candidate);
  // Only if the gate's own samples still miss do they get a say, and the report then has to admit it. They are also the
  // only ones with labels.
  if (!options.gate_samples.empty()) {
    LossMeter gate(context.graph, options.gate_samples, options.constraints.soc, context.workers, options.task);
    candidate.used_gate_samples = GateSearch(context, gate).run(candidate);
  }
  const bool is_changed = used_held_back || candidate.used_gate_samples;
  if (!is_changed && !candidate.budget_ended_search) return std::nullopt;
  return Proposal{.candidate = std::move(candidate), .keep = is_changed ? Keep::kAlways : Keep::kNever};
}

}  // namespace omf
