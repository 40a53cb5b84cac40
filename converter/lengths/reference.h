#pragma once

#include <functional>

#include "calibration/metrics/predictor.h"
#include "format/lengths.h"

namespace omf {

/// Gives the source model as imported at some lengths, with its states.
using ImportAt = std::function<Graph(const Lengths&)>;

/// The reference for `program`, which has ranges. It runs each sample on the model as imported at that sample's own
/// lengths, so that no formula has a part in the result.
Predictor predictor_at_own_lengths(const Program& program, ImportAt import_at, int threads);

}  // namespace omf
