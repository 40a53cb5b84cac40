#pragma once

#include <memory>
#include <optional>

#include "quantizer/analysis.h"
#include "quantizer/quantize.h"
#include "quantizer/recipe/loss.h"
#include "quantizer/recipe/mixed_precision.h"
#include "quantizer/recipe/weight_bits.h"
#include "quantizer/rounding.h"

/// The steps of the recipe. Each looks at the best candidate so far and may propose another. It changes nothing itself:
/// the driver in recipe.cpp measures the proposal, records it, and keeps it or not.
namespace omf {

/// What stays the same throughout the recipe.
struct RecipeContext {
  const Graph& graph;  ///< In float, before equalization.
  const SampleSet& calibration;
  const SampleSplit& samples;  ///< The two parts of `calibration`.
  const QuantizeOptions& options;
  const Workers& workers;
  LossMeter& held_back;  ///< Measures on the samples that were held back.
};

/// A plan, and what has been learnt on the way to it. Copies share the costly parts.
struct Candidate {
  FittingSamples fitting;  ///< The samples that it is fitted to.
  SampleSet skipped;       ///< Outliers that it is not fitted to.
  std::shared_ptr<const Analysis> analysis;
  std::shared_ptr<const SensitivityProfile> profile;  ///< The first step that needs it makes it.
  /// Set if `profile` is without_caution(). All ranges are then widened alike instead: by this share, divided by the
  /// number of samples, since the fewer there are, the further other inputs go beyond them.
  std::optional<float> headroom;
  QuantPlan plan;
  Loss loss;  ///< On the held-back samples. The driver sets it.

  // Measurements on analysis->graph(). The first step that needs one makes it.
  std::shared_ptr<const CompensatedRounding> rounding;
  std::shared_ptr<const WeightBitAllocator> bit_allocator;
  std::optional<MixedPrecision> mixed_precision;

  bool used_gate_samples = false;
  bool budget_ended_search = false;

  bool has_tighter_ranges() const { return headroom.has_value(); }
  Graph quantized() const { return apply_plan(analysis->graph(), plan); }
};

enum class Keep : uint8_t {
  kIfBetter,            ///< If its total loss on the held-back samples is lower.
  kUnlessClearlyWorse,  ///< The same, but on few samples the step is trusted, since it nearly always helps.
  kIfClearlyBetter,     ///< The same, but on few samples the step is doubted.
  kAlways,              ///< The step serves a goal other than that loss, or has weighed the proposal itself.
  kNever,               ///< The step has found the proposal wanting. It is only recorded.
};

struct Proposal {
  Candidate candidate;
  Keep keep = Keep::kIfBetter;
  std::optional<Loss> loss;  ///< On the held-back samples, if the step has measured it already.
};

/// Gives nothing if the step does not apply.
using Propose = std::optional<Proposal>(const RecipeContext& context, const Candidate& best);

// range_steps.cpp
Propose propose_minmax_ranges, propose_range_rule, propose_equalization, propose_skipping_outliers,
    propose_tighter_ranges, propose_ranges_from_all_samples;
// weight_steps.cpp
Propose propose_compensated_rounding, propose_weighted_rounding, propose_bias_correction;
// precision_steps.cpp
Propose propose_mixed_precision, propose_rescue;
// sequence_steps.cpp
Propose propose_scales_per_token, propose_some_scales_per_token, propose_int8_products;
// size_step.cpp
Propose propose_fewer_bits;
// gate_step.cpp
Propose propose_meeting_the_gate;

// What several steps do.

inline bool falls_short(const RecipeContext& context, const Candidate& candidate) {
  return candidate.loss.worst > context.options.budget.target_loss;
}

/// Whether it is predicted to fall short even after mixed precision. Only then are the costliest steps worth their
/// time.
bool falls_short_despite_budget(const RecipeContext& context, const Candidate& candidate);

/// A profile of another graph or of other samples, as cautious as the candidate's own.
SensitivityProfile measure_profile_like(const Candidate& candidate, const Graph& graph, const Statistics& statistics,
                                        const FittingSamples& samples, const Workers& workers);

/// These give the candidate that member, unless it has it.
void ensure_profile(const RecipeContext& context, Candidate& candidate);
void ensure_mixed_precision(const RecipeContext& context, Candidate& candidate);

/// Has the plan use compensated rounding, and fits all its weights again.
void round_with_compensation(const RecipeContext& context, Candidate& candidate);

/// Fits the weights that a change has cleared and, if the plan corrects biases, all of those again.
void fit_again(const RecipeContext& context, Candidate& candidate);

/// Lowers the bits of weights until the container has at most QuantizeOptions::max_bytes. False if it is too large even
/// at the fewest bits.
bool shrink_to_size(const RecipeContext& context, Candidate& candidate);

/// The share of a loss that has to be left for it to come to `allowed`. It aims a tenth lower, since what is reverted
/// is chosen from estimates, and every miss costs a measurement.
inline double share_to_leave(double loss, double allowed) {
  constexpr double kMargin = 0.9;
  return kMargin * allowed / loss;
}

}  // namespace omf
