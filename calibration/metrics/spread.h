#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace omf {

/// How much a tensor varies from sample to sample, once the part that all samples share is taken away. It keeps one
/// running mean per element, by Welford's method, which stays exact under a large constant offset.
class Spread {
 public:
  /// Elements that are not finite count as 0.
  void add(std::span<const float> values);

  /// The variance of each element across the samples, summed over the elements. 0 for fewer than two samples, and for
  /// tensors whose size changes.
  double total_variance() const;
  /// Per element. Empty for tensors whose size changes.
  const std::vector<double>& means() const { return means_; }

 private:
  size_t samples_ = 0;
  bool size_changes_ = false;
  std::vector<double> means_;
  double squared_deviations_ = 0;
};

}  // namespace omf
