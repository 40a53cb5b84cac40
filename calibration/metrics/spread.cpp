#include "calibration/metrics/spread.h"

#include <cmath>

namespace omf {

void Spread::add(std::span<const float> values) {
  if (samples_ == 0) means_.resize(values.size());
  ++samples_;
  size_changes_ |= values.size() != means_.size();
  if (size_changes_) means_.clear();
  const double weight = 1 / static_cast<double>(samples_);
  for (size_t index = 0; index < means_.size(); ++index) {
    const double deviation = (std::isfinite(values[index]) ? values[index] : 0) - means_[index];
    means_[index] += deviation * weight;
    squared_deviations_ += deviation * deviation * (1 - weight);
  }
}

double Spread::total_variance() const {
  return samples_ < 2 || size_changes_ ? 0 : squared_deviations_ / static_cast<double>(samples_ - 1);
}

}  // namespace omf
