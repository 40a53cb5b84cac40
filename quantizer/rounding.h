#pragma once

#include <memory>
#include <vector>

#include "quantizer/patch_drawer.h"
#include "quantizer/plan.h"
#include "quantizer/sample_uses.h"

namespace omf {

/// Rounds weights one at a time, and makes up for each error in the weights that are still to come, as far as their
/// inputs are correlated with its own. What is minimized is the error of the layer's sums, not that of its weights.
/// This is the method of GPTQ.
///
/// With patches drawn by sensitivity, the bias takes over the mean error, so that the weights only have to fit how
/// those patches vary.
class CompensatedRounding {
 public:
  /// Gathers the correlations of every layer's inputs. `graph` and `workers` must outlive this.
  CompensatedRounding(const Graph& graph, const FittingSamples& samples, const Workers& workers,
                      PatchChoice choice = PatchChoice::kEvenly);
  ~CompensatedRounding();

  /// Fits the integer weights that the plan has not fitted yet.
  void fit(QuantPlan& plan) const;

 private:
  class LayerFit;

  const Graph& graph_;
  const Workers& workers_;
  std::vector<std::unique_ptr<LayerFit>> layers_;
};

inline PatchChoice patch_choice(const QuantPlan& plan) {
  return plan.weighted_rounding ? PatchChoice::kBySensitivity : PatchChoice::kEvenly;
}

}  // namespace omf
