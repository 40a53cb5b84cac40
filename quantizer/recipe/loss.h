#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "calibration/metrics/evaluator.h"
#include "calibration/metrics/fidelity.h"
#include "calibration/metrics/mean_loss.h"
#include "calibration/tasks/task_metric.h"
#include "optimizer/soc.h"
#include "quantizer/logits.h"
#include "quantizer/recipe/goals.h"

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
  double total = 0;         ///< What comparisons use: the sum over the outputs and any logits, divided by `agreement`.
  double worst_cosine = 1;  ///< The lowest mean cosine of an output, for the report.
  double agreement = 1;     ///< Of the task's answers, if the task is known.
  std::optional<LabelledMetric> metric;  ///< If the samples have labels too.
  std::vector<double> per_output;        ///< Of the model's own outputs.

  /// What is held against the recipe's target. Answers change in proportion to the size of an error, and a cosine with
  /// its square, so the share of changed answers is squared.
  double shortfall() const { return std::max(worst, (1 - agreement) * (1 - agreement)); }
};

/// Measures quantized graphs on the real kernels, in the number formats of the target.
class LossMeter {
 public:
  /// `soc` must outlive this.
  LossMeter(const Graph& reference, SampleSet samples, const Soc& soc, const Workers& workers,
            const std::optional<ModelTask>& task = {});

  Loss measure(Graph quantized);

 private:
  const Soc& soc_;
  int threads_;
  Logits logits_;
  Graph reference_;  ///< With its logits.
  Evaluator evaluator_;
  std::optional<Task> task_;
  std::unique_ptr<Executable> head_;
};

}  // namespace omf
