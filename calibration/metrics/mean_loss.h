#pragma once

#include <vector>

#include "calibration/metrics/metric.h"

namespace omf {

/// One minus the mean cosine over the samples, for each output.
class MeanLoss final : public Metric {
 public:
  Workers::Merge observe(const Outcome& outcome) override;

  /// Empty until a sample has been observed.
  std::vector<double> per_output() const;
  /// Summed over the outputs.
  double total() const;

 private:
  std::vector<double> sums_;
  size_t samples_ = 0;
};

}  // namespace omf
