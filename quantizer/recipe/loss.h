#pragma once

#include <string>
#include <vector>

#include "calibration/metrics/evaluator.h"
#include "optimizer/soc.h"

namespace omf {

/// How far a quantized graph is from the float one: one minus the mean cosine.
struct Loss {
  double worst = 0;  ///< Of the worst output, which is what a gate looks at.
  double total = 0;  ///< Summed over the outputs and any logits behind them, which is what comparisons use.
};

/// Measures quantized graphs on the real kernels, in the number formats of the target.
class LossMeter {
 public:
  /// `soc` must outlive this.
  LossMeter(const Graph& reference, SampleSet samples, const Soc& soc, const Workers& workers);

  Loss measure(Graph quantized);

 private:
  const Soc& soc_;
  int threads_;
  std::vector<std::string> logit_layers_;
  Evaluator evaluator_;
};

}  // namespace omf
