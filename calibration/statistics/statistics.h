#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "calibration/samples/samples.h"
#include "optimizer/graph.h"
#include "support/workers.h"

namespace omf {

struct Range {
  float low = 0, high = 0;

  float width() const { return high - low; }
  float magnitude() const { return std::max(-low, high); }
  Range merged(const Range& other) const {
    return {.low = std::min(low, other.low), .high = std::max(high, other.high)};
  }
  /// Quantization has to represent zero exactly, since that is what padding holds.
  Range with_zero() const { return Range{}.merged(*this); }
};

/// The extremes and the first two moments of a tensor's finite values, per channel: per index of its last axis.
struct TensorStats {
  /// A tensor with a longer last axis is summarized as one channel.
  static constexpr int64_t kMostChannels = 1 << 16;

  std::vector<float> low, high;
  std::vector<double> sums, squares;
  int64_t rows = 0;    ///< How many values each channel has had.
  bool finite = true;  ///< Whether every value was.

  static TensorStats of(std::span<const float> values, int64_t channels);
  void merge(const TensorStats& other);
  /// Gives the statistics that the tensor would have if each channel were multiplied by a positive factor.
  void scale(std::span<const float> factors);

  size_t channels() const { return low.size(); }
  /// Of one channel, and of all. Both include zero.
  Range range(size_t channel) const { return Range{.low = low[channel], .high = high[channel]}.with_zero(); }
  Range range() const;
  bool is_constant(size_t channel) const { return low[channel] == high[channel]; }
  double mean(size_t channel) const { return sums[channel] / static_cast<double>(rows); }
  double mean_square(size_t channel) const { return squares[channel] / static_cast<double>(rows); }
  double variance(size_t channel) const { return std::max(0.0, mean_square(channel) - mean(channel) * mean(channel)); }
};

/// At most `count` of a tensor's values, from all over it and from all its channels.
std::vector<float> thinned_out(std::span<const float> values, size_t count);

/// By tensor name; see tensor_names().
using Statistics = std::map<std::string, TensorStats>;

/// Runs a float graph on the samples and summarizes every float tensor that has elements. The answer is kept in the
/// cache of the samples.
Statistics collect_statistics(const Graph& graph, const SampleSet& samples, const Workers& workers);

/// The same for just the values that `is_wanted` picks. It does not use the cache.
Statistics collect_statistics_of(const std::function<bool(ValueId)>& is_wanted, const Graph& graph,
                                 const SampleSet& samples, const Workers& workers);

}  // namespace omf
