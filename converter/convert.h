#pragma once

#include "converter/report/report.h"

namespace omf {

/// The whole job: import, optimize, calibrate, quantize, partition, seal, then reopen the file and measure it. The
/// reports are always written. The container takes its place only if every gate passes.
Report convert(const ConvertOptions& options, const Host& host = {});

}  // namespace omf
