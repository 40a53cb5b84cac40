#pragma once

#include "quantizer/recipe/steps.h"

/// On a few samples, what the rounding of activations loses is largely chance: two plans that are equally good can
/// measure twice apart. These comparisons on the held-back samples allow for that.
namespace omf {

/// Whether a measured candidate is to replace the best one.
bool deserves_keeping(const RecipeContext& context, const Candidate& candidate, const Candidate& best, Keep rule);

/// For a candidate that differs only in weights which are usually better. Those cause a small part of the loss, so they
/// are measured while no activation is rounded. On few samples even that is chance, and only clear harm counts.
Keep rule_for_new_weights(const RecipeContext& context, const Candidate& candidate, const Candidate& best);

/// Weighs other ranges against those of one candidate. Clipping has no chance in it, so that is measured. The change in
/// rounding is predicted.
class RangeJudge {
 public:
  /// Both must outlive this. `present` needs its profile and its loss.
  RangeJudge(const RecipeContext& context, const Candidate& present);

  /// How much less than the present candidate another should lose. Negative if it is worse.
  double gain_of(const Candidate& other) const;

 private:
  double measured_clipping(const Candidate& candidate) const;
  double predicted_rounding(const Candidate& candidate) const;

  const RecipeContext& context_;
  const SensitivityProfile& profile_;
  double clipping_, rounding_, predicted_rounding_;  ///< Of the present candidate.
};

}  // namespace omf
