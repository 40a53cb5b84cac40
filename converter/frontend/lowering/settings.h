#pragma once

#include "optimizer/builder.h"

namespace omf {

/// For a refusal: how the user can make a value known at conversion. Where it depends only on a few small inputs, such
/// as a sample rate or a switch, this gives the very flags.
std::string how_to_fix(const Builder& b, ValueId value);

}  // namespace omf
