#pragma once

#include <memory>

#include "quantizer/plan.h"

namespace omf {

/// Rounds weights one at a time, and makes up for each error in the weights that are still to come, as far as their
/// inputs are correlated with its own (GPTQ). What is minimized is the error of the layer's sums, not of its weights.
class CompensatedRounding {
 public:
  /// Gathers the correlations of every layer's inputs. `graph` must outlive this.
  CompensatedRounding(const Graph& graph, const SampleSet& samples, const Workers& workers);
  ~CompensatedRounding();

  /// Fits the weights that the plan stores as integers and has not fitted yet.
  void fit(QuantPlan& plan) const;

 private:
  class LayerFit;
  const Graph& graph_;
  const Workers& workers_;
  std::vector<std::unique_ptr<LayerFit>> layers_;
};

}  // namespace omf
