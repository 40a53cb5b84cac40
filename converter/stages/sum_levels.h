#pragma once

#include "converter/stages/plan.h"

namespace omf {

/// Sets the plan's levels for the sums of those integer layers that an export can only keep on integers by rounding
/// them. It runs the quantized model on some calibration samples. Without any, the plan keeps the levels that it has.
void measure_sum_levels(const PlacedModel& model, const OpenedSamples& samples, const QuantScheme& scheme,
                        const Workers& workers, QuantPlan& plan);

}  // namespace omf
