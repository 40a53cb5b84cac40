#pragma once

#include "converter/inspect.h"

namespace omf {

std::string to_json(const Inspection& found);

}  // namespace omf
