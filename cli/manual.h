#pragma once

#include "cli/flag.h"

namespace omf {

/// In roff.
std::string man_page(const Commands& commands);
std::string bash_completion(const Commands& commands);

}  // namespace omf
