#pragma once

#include <string>

#include "calibration/metrics/metric.h"
#include "calibration/metrics/output_traits.h"
#include "calibration/metrics/spread.h"

namespace omf {

/// The figure that --min-cosine checks beside the mean cosine, against the same limit. It runs from 0 to 1, and looks
/// at what a cosine cannot see. docs/report.md has the rule.
struct Fidelity {
  double value = 1;
  /// What keeps it from 1, as the end of a sentence that starts with the output's name. It holds no sample data.
  std::string cause;
  /// The output is of no use to an app, whatever its task: it is NaN, for instance.
  bool is_invalid = false;

  /// Far below any limit that one would give --min-cosine.
  bool is_clearly_wrong() const { return value < 0.9; }
};

/// Measures the fidelity of one output, at one input shape.
class OutputFidelity final : public Metric {
 public:
  explicit OutputFidelity(size_t output, OutputTrait trait = OutputTrait::kPlain) : output_(output), trait_(trait) {}

  Workers::Merge observe(const Outcome& outcome) override;

  Fidelity result() const;

 private:
  /// Over the finite elements of the samples whose shape is the reference's.
  struct Sums {
    double samples = 0, reshaped_samples = 0, invalid_samples = 0;
    double elements = 0, changed_elements = 0;
    double signal = 0, noise = 0;  ///< Squares of the reference, and of the error.
    double inner_variation = 0;    ///< Squares of the reference's distance from the mean of its own tensor.

    void add(const Sums& other);
  };

  /// `actual` and `expected` are the values of the two tensors, as they count.
  static Sums sum_up(const Tensor& candidate, const Tensor& reference, std::span<const float> actual,
                     std::span<const float> expected);
  Fidelity by_size() const;
  Fidelity by_variation() const;

  size_t output_;
  OutputTrait trait_;
  bool holds_labels_ = false;  ///< Integers that are right or wrong.
  bool is_synthetic_ = false;
  Sums sums_;
  Spread spread_;
};

}  // namespace omf
