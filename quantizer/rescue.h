#pragma once

#include "quantizer/analysis.h"

namespace omf {

/// The guard that works by measurement. Statistics cannot tell when a rounding that is fine beside a tensor's range is
/// still ruinous: the large values may be thrown away later, an offset may be taken off, or a logarithm may make the
/// smallest values matter most.
///
/// This runs the plan on a few samples. If an output is badly off, and a few roundings of those kinds cause most of
/// that, it keeps as few of them as possible in float and returns true. A loss that is spread over many layers is left
/// to the recipe. Layers that it changes have no fitted weights afterwards.
bool rescue_plan(const Analysis& analysis, QuantPlan& plan, const FittingSamples& samples, const Workers& workers);

}  // namespace omf
