#pragma once

#include <map>
#include <span>

#include "calibration/samples/samples.h"
#include "optimizer/graph.h"
#include "support/workers.h"

namespace omf {

struct Range {
  float low = 0, high = 0;

  float width() const { return high - low; }
  float magnitude() const { return std::max(-low, high); }
  Range merged(const Range& other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

/// The extremes and first two moments of a tensor's finite values, per index of its last axis.
struct TensorStats {
  std::vector<float> low, high;
  std::vector<double> sums, squares;
  int64_t rows = 0;
  bool finite = true;

  /// A tensor with a very long last axis is kept as one channel.
  static TensorStats of(std::span<const float> values, int64_t channels);
  void merge(const TensorStats& other);
  /// Gives the statistics that the tensor would have if each channel were multiplied by a positive factor.
  void scale(std::span<const float> factors);

  size_t channels() const { return low.size(); }
  /// Ranges include zero, which quantization has to represent exactly.
  Range range(size_t channel) const { return Range{}.merged({low[channel], high[channel]}); }
  Range range() const;
  double mean(size_t channel) const { return sums[channel] / static_cast<double>(rows); }
  double mean_square(size_t channel) const { return squares[channel] / static_cast<double>(rows); }
  double variance(size_t channel) const { return std::max(0.0, mean_square(channel) - mean(channel) * mean(channel)); }
};

/// By tensor name; see tensor_names().
using Statistics = std::map<std::string, TensorStats>;

/// Receives the outputs of each sample, by its index, from any thread.
using OutputSink = std::function<void(size_t, std::vector<Tensor>)>;

/// Runs a float graph on the samples and summarizes every float tensor that has elements, or those that `wanted` picks.
/// `sink` hears nothing if the answer is in the cache.
Statistics collect_statistics(const Graph& graph, const SampleSet& samples, const Workers& workers,
                              const OutputSink& sink = {}, const std::function<bool(ValueId)>& wanted = {});

}  // namespace omf
