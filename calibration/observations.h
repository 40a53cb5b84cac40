#pragma once

#include "calibration/statistics/statistics.h"
#include "optimizer/fp16/guard.h"

namespace omf {

/// The statistics of a graph, as the FP16 guard asks for them. `statistics` must outlive the result.
Observations observations_of(const Graph& graph, const Statistics& statistics, bool from_real_samples);

}  // namespace omf
