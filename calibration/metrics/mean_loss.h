#pragma once

#include <functional>
#include <vector>

#include "calibration/metrics/metric.h"

namespace omf {

/// One minus the cosine.
double cosine_loss(const Tensor& candidate, const Tensor& reference);

/// The mean of a loss over the samples, for each output. It is what a search for a recipe minimizes.
class MeanLoss final : public Metric {
 public:
  using Function = std::function<double(const Tensor& candidate, const Tensor& reference)>;

  explicit MeanLoss(Function loss = cosine_loss) : loss_(std::move(loss)) {}

  Workers::Merge observe(const Outcome& outcome) override;

  /// Empty until a sample has been observed.
  std::vector<double> per_output() const;
  /// Summed over the outputs.
  double total() const;

 private:
  Function loss_;
  std::vector<double> sums_;
  size_t samples_ = 0;
};

}  // namespace omf
