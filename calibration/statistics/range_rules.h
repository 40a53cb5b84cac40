#pragma once

#include "calibration/statistics/histogram.h"

namespace omf {

/// How the range of a tensor is chosen. A narrower range has finer steps, but clips the values beyond it.
enum class RangeRule : uint8_t {
  kMinMax,      ///< Everything that was seen.
  kKl,          ///< The least Kullback-Leibler divergence between the values and their quantized form.
  kPercentile,  ///< All but one value in 100,000 at each end.
  kMse,         ///< The least squared error, rounding and clipping together.
};

const char* name_of(RangeRule rule);

/// The part of a histogram's range that the levels of an activation should cover. It includes zero.
Range choose_range(const Histogram& histogram, RangeRule rule);

/// The encoding of an activation that covers a range and represents zero exactly.
Encoding encoding_for(const Range& range);

/// The distance between neighbouring levels, if they cover `range`.
float step_for(const Range& range);

/// The mean squared error of rounding to levels that are `step` apart, which is spread evenly over one step.
constexpr double rounding_noise(double step) { return step * step / 12; }

}  // namespace omf
