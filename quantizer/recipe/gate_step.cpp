// The step that meets --min-cosine, whatever that costs in speed.

#include <algorithm>

#include "quantizer/recipe/steps.h"

namespace omf {
namespace {

/// The last resort. False if all layers in float have float weights already.
bool give_float_layers_fp16_weights(QuantPlan& plan) {
  bool changed = false;
  for (auto& [name, layer] : plan.layers) {
    if (layer.is_integer() || !layer.precision.weights.is_integer()) continue;
    layer = LayerPlan::in_float(layer.float_reason);
    changed = true;
  }
  return changed;
}

/// Makes a candidate that loses `loss` more accurate. False if there is no way left.
bool give_up_speed(const RecipeContext& context, Candidate& candidate, double loss, double allowed) {
  // A round removes enough to be worth its measurement, and not so much that it overshoots far.
  constexpr double kLeastLeft = 0.25;
  constexpr double kMostLeft = 0.8;
  const double share_left = std::clamp(share_to_leave(loss, allowed), kLeastLeft, kMostLeft);
  if (candidate.mixed_precision->revert_toward(candidate.plan, {.loss_share_left = share_left})) return true;
  const bool file_may_grow = !context.options.max_bytes;
  return file_may_grow && give_float_layers_fp16_weights(candidate.plan);
}

/// Goes on until the gate is met on the samples of `meter`, or cannot be. Whether that changed the candidate.
bool search_on(LossMeter& meter, const RecipeContext& context, Candidate& candidate) {
  const double allowed = 1 - *context.options.min_cosine;
  bool changed = false;
  while (true) {
    const double loss = meter.measure(candidate.quantized()).worst;
    if (loss <= allowed || !give_up_speed(context, candidate, loss, allowed)) return changed;
    changed = true;
    fit_again(context, candidate);
    if (!shrink_to_size(context, candidate)) return changed;
  }
}

}  // namespace

std::optional<Proposal> propose_meeting_the_gate(const RecipeContext& context, const Candidate& best) {
  const QuantizeOptions& options = context.options;
  if (!options.min_cosine) return std::nullopt;
  Candidate candidate = best;
  const bool used_held_back = search_on(context.held_back, context, candidate);
  // Only if the gate's own samples still miss do they get a say, and the report then has to admit it.
  if (!options.gate_samples.empty()) {
    LossMeter gate(context.graph, options.gate_samples, options.constraints.soc, context.workers);
    candidate.used_gate_samples = search_on(gate, context, candidate);
  }
  if (!used_held_back && !candidate.used_gate_samples) return std::nullopt;
  return Proposal{.candidate = std::move(candidate), .keep = Keep::kAlways};
}

}  // namespace omf
