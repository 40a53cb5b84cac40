#pragma once

#include <vector>

#include "calibration/metrics/evaluator.h"
#include "calibration/metrics/fidelity.h"
#include "calibration/metrics/mean_loss.h"
#include "optimizer/soc.h"
#include "quantizer/logits.h"

namespace omf {

/// Per output, what --min-cosine would hold against a candidate: one minus the lower of its mean cosine and its
/// fidelity. A cosine alone is blind to single values, integers, a wrong scale, and errors beside a large offset.
class OutputLosses final : public Metric {
 public:
  /// Fidelity holds a mean per element, so it is left out for outputs with more elements than `most_elements`.
  explicit OutputLosses(const Graph& reference, int64_t most_elements = INT64_MAX);

  Workers::Merge observe(const Outcome& outcome) override;

  std::vector<double> cosine_losses() const { return cosine_.per_output(); }
  std::vector<double> per_output() const;
  double total() const;

 private:
  MeanLoss cosine_;
  std::vector<std::optional<OutputFidelity>> fidelities_;  ///< Per output.
};

/// How far a quantized graph is from the float one.
struct Loss {
  double worst = 0;         ///< Of the worst output, which is what a gate looks at.
  double total = 0;         ///< Summed over the outputs and any logits behind them, which is what comparisons use.
  double worst_cosine = 1;  ///< The lowest mean cosine of an output, for the report.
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
  Logits logits_;
  Graph reference_;  ///< With its logits.
  Evaluator evaluator_;
};

}  // namespace omf
