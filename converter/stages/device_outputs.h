#pragma once

#include <string>

#include "calibration/metrics/predictor.h"

namespace omf {

/// Reads a program's outputs as another runtime has saved them in `folder`, under the stem of each sample; see
/// docs/export.md. The program must outlive the predictor.
Predictor device_predictor(const std::string& folder, const Program& program);

}  // namespace omf
