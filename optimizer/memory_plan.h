#pragma once

#include "format/program.h"

namespace omf {

/// Gives every computed tensor its place in the arena, reusing memory between lifetimes, and sets the arena's size.
void plan_memory(Program& program);

/// The most bytes of tensors that are alive at once, which no plan can go below.
int64_t peak_live_bytes(const Program& program);

}  // namespace omf
