#pragma once

#include <optional>
#include <vector>

#include "converter/export/onnx_writer.h"

namespace omf {

/// One file that serves the input shapes of several, which ATC calls gears. Dimensions that differ are left open, and
/// constants that differ are looked up by the shape of the inputs. Gives nothing if their nodes differ.
std::optional<OnnxFile> merge_gears(const std::vector<OnnxFile>& gears);

}  // namespace omf
