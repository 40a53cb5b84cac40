#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/export/formats.h"

// What Huawei's compiler ATC needs: the model, the files beside it, and the command.

namespace omf {

/// `programs` are the model's from number `first` on, ready for export. Several become the gears of one file, if they
/// can.
ExportedFiles to_ascend(const Model& model, const std::vector<Program>& programs, size_t first,
                        const std::string& path);

/// A static AIPP file that does a model's preprocessing, as far as AIPP can. What it cannot is added to `notices`. With
/// `size_varies`, the picture has one of several sizes.
std::optional<std::string> to_aipp(const Preprocessing& steps, const TensorType& input, bool size_varies,
                                   std::vector<std::string>& notices);

}  // namespace omf
