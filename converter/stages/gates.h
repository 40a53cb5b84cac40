#pragma once

#include "converter/options.h"
#include "converter/report/report.h"

/// The last stage: what was measured is held against the limits.
namespace omf {

/// One result for each gate that is set.
std::vector<GateResult> judge_gates(const Gates& gates, const Report& report);

}  // namespace omf
