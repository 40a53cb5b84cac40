#pragma once

#include "calibration/statistics/histogram.h"

namespace omf {

enum class RangeRule : uint8_t {
  kMinMax,      ///< Everything that was seen.
  kKl,          ///< The least Kullback-Leibler divergence between the values and their quantized form.
  kPercentile,  ///< All but one value in 100,000 at each end.
  kMse,         ///< The least squared error, rounding and clipping together.
};

const char* name_of(RangeRule rule);

/// The part of a histogram's range that is worth 256 levels. It includes zero.
Range choose_range(const Histogram& histogram, RangeRule rule);

/// The uint8 encoding that covers a range and represents zero exactly.
Encoding encoding_for(const Range& range);

}  // namespace omf
