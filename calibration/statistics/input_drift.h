#pragma once

#include "calibration/samples/samples.h"

namespace omf {

/// Signs that the calibration samples do not stand for real use: too few, all alike, or unlike the evaluation samples,
/// which may be empty.
std::vector<std::string> sample_warnings(const Signature& inputs, const SampleSet& calibration,
                                         const SampleSet& evaluation);

}  // namespace omf
