#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "calibration/statistics/statistics.h"

namespace omf {

/// Counts of values in bins of equal width. Values beyond the range count in the outer bins.
///
/// Exact zeros are counted apart: they cost nothing to quantize, and as a spike they would drown out the rest.
struct Histogram {
  /// Eight bins to each 8-bit level, so that a range can still be judged after most of it has been clipped.
  static constexpr size_t kCalibrationBins = 2048;

  Range range;
  std::vector<uint64_t> counts;
  uint64_t zeros = 0;

  explicit Histogram(Range covered = {}, size_t bins = kCalibrationBins) : range(covered), counts(bins) {}

  void add(std::span<const float> values);
  void merge(const Histogram& other);

  double bin_width() const { return static_cast<double>(range.width()) / static_cast<double>(counts.size()); }
  /// The lower edge of a bin.
  double edge(size_t bin) const { return range.low + static_cast<double>(bin) * bin_width(); }
  double centre(size_t bin) const { return edge(bin) + bin_width() / 2; }
};

/// Runs a float graph on the samples and fills `histograms`, which start empty. `targets` says, for each value that is
/// to be counted, the index of its histogram. Several values may share one.
void fill_histograms(const Graph& graph, const SampleSet& samples, const std::map<ValueId, size_t>& targets,
                     std::vector<Histogram>& histograms, const Workers& workers);

}  // namespace omf
