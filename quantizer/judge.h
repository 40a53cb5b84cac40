#pragma once

#include "optimizer/soc.h"
#include "quantizer/plan.h"

namespace omf {

/// One minus the mean cosine against the float model.
struct Loss {
  double worst = 0;  ///< Of the worst output, which is what a gate looks at.
  double total = 0;  ///< Summed over the outputs and any logits behind them, which is what comparisons use.
};

/// Measures quantized graphs on the real kernels, in the number formats of the target.
class Judge {
 public:
  Judge(const Graph& reference, SampleSet samples, const Soc& soc, const Workers& workers);

  Loss operator()(Graph quantized) const;

 private:
  SampleSet samples_;
  const Soc& soc_;
  const Workers& workers_;
  size_t real_outputs_;
  std::vector<std::string> logits_;
  Graph reference_;
  std::vector<std::vector<Tensor>> expected_;  ///< For as many samples as are worth keeping in memory.
};

/// Loss::total for each of many plans that change little of `graph`. Only what follows a change is run again.
std::vector<double> trial_losses(const Graph& graph, const std::vector<QuantPlan>& plans, const SampleSet& samples,
                                 const Workers& workers);

/// A rough measure of the time that a node takes in float, in multiply-accumulates.
double float_effort(const Graph& graph, const Node& node);

}  // namespace omf
