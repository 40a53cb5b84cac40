#pragma once

#include "converter/options.h"

namespace omf {

/// A hash of everything that decides the outcome of a conversion, with files counted by their content. Where it is
/// written, and with how many threads, is no part of that. Gives nothing if an input cannot be read.
std::optional<std::string> fingerprint(const ConvertOptions& options);

}  // namespace omf
