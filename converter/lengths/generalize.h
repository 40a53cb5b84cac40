#pragma once

#include <vector>

#include "format/lengths.h"

namespace omf {

/// A program for fixed lengths.
struct ProgramAt {
  Lengths lengths;
  const Program* program = nullptr;
};

/// One program for all lengths of `dimensions`, which at each probe is exactly the program that was made for it.
/// Throws, with the name of a node, if they differ in more than lengths, or in lengths that no formula gives.
Program generalize(const std::vector<Dimension>& dimensions, const std::vector<ProgramAt>& probes);

}  // namespace omf
