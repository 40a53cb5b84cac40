#pragma once

#include "converter/options.h"
#include "converter/report/report.h"

/// The last stage: what was measured is held against the limits.
namespace omf {

/// One result for each gate that is set. Each is decided by the worst output at the worst shape.
std::vector<GateResult> judge_gates(const Gates& gates, const Report& report);

}  // namespace omf
