#pragma once

#include "format/program.h"

namespace omf {

/// Throws unless the operator's bodies are safe to run, and are no more than a body may be.
void validate_bodies(const Op& op);

/// Throws if bodies lie within one another deeper than the limit, when a program is itself one.
void check_nesting(const Program& body);

/// Appends a program, and all the bodies within it.
void list_with_bodies(const Program& program, std::vector<const Program*>& programs);

/// Lets go of the constants of a program and of its bodies. Their types stay.
void release_constants(Program& program);

}  // namespace omf
