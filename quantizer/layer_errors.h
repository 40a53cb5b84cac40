#pragma once

#include <map>
#include <optional>
#include <string>

#include "calibration/statistics/histogram.h"
#include "quantizer/plan.h"

namespace omf {

/// What quantization does at one layer, as signal-to-noise ratios of its result in decibels.
struct LayerError {
  double own_db = 0;          ///< Fed exact inputs.
  double accumulated_db = 0;  ///< With the errors of everything before it.
  std::optional<TensorPlan> input;
  Histogram histogram{{}, 0};  ///< Of the input, over the range seen in calibration.
  double clipped_share = 0;    ///< Of the input's values.
};

/// By layer name. `equalized` is the float graph that `quantized` was made from.
std::map<std::string, LayerError> measure_layer_errors(const Graph& equalized, const Graph& quantized,
                                                       const QuantPlan& plan, const SampleSet& samples,
                                                       const Workers& workers);

}  // namespace omf
