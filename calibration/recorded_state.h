#pragma once

#include "calibration/samples/samples.h"
#include "optimizer/states.h"
#include "support/workers.h"

namespace omf {

/// Samples for a graph whose states are open: each step of `sequences`, followed by the state that this graph has
/// before that step. So every step can be run on its own, and still shows what the model meets in the middle of a
/// stream. It runs all the sequences once. Without states, it gives `sequences`.
SampleSet with_recorded_state(const SampleSet& sequences, const Graph& graph, const std::vector<OpenState>& states,
                              const Workers& workers);
/// The same for a program, whose states may grow if it has ranges.
SampleSet with_recorded_state(const SampleSet& sequences, const Program& program, const std::vector<OpenState>& states,
                              const Workers& workers);

}  // namespace omf
