#pragma once

#include "converter/options.h"
#include "converter/report/report.h"

namespace omf {

/// Sees the container, and the text of --save-quant-params, as they are written.
using ProductWatch = std::function<void(std::string_view container, const std::string& quant_params)>;

/// The whole job: import, optimize, calibrate, quantize, partition, seal, then reopen the file and measure it. The
/// reports are always written. The container takes its place only if every gate passes.
Report convert(const ConvertOptions& options, const Host& host = {}, const ProductWatch& watch = {});

}  // namespace omf
