#pragma once

#include "calibration/samples/samples.h"
#include "optimizer/graph.h"
#include "support/workers.h"

namespace omf {

/// The few samples that drive a layer's input to several times its usual peak. They would decide its range alone, and
/// take most of the levels from all the others. Empty if there are none, or too many to call them exceptions.
SampleSet outlying_samples(const Graph& graph, const SampleSet& samples, const Workers& workers);

}  // namespace omf
