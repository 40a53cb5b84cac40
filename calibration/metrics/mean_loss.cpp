#include "calibration/metrics/mean_loss.h"

#include <numeric>

#include "calibration/metrics/metrics.h"

namespace omf {

Workers::Merge MeanLoss::observe(const Outcome& outcome) {
  std::vector<double> losses(outcome.candidate.size());
  for (size_t output = 0; output < losses.size(); ++output)
    losses[output] = 1 - difference(outcome.candidate[output], outcome.reference[output]).cosine;
  return [this, losses] {
    sums_.resize(losses.size());
    for (size_t output = 0; output < losses.size(); ++output) sums_[output] += losses[output];
    ++samples_;
  };
}

std::vector<double> MeanLoss::per_output() const {
  std::vector<double> means = sums_;
  for (double& mean : means) mean /= static_cast<double>(samples_);
  return means;
}

double MeanLoss::total() const {
  const std::vector<double> means = per_output();
  return std::accumulate(means.begin(), means.end(), 0.0);
}

}  // namespace omf
