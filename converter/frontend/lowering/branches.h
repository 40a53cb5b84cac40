#pragma once

#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/lowering/outline.h"
#include "converter/frontend/lowering/term.h"

// Choices by a bool scalar. Among the values, a negative id stands for something that is no tensor, such as a sequence.

namespace omf {

/// The value of a bool scalar, if it is known at conversion.
std::optional<bool> known_truth(Term condition);

/// For each result, one of two values that have both been computed.
ValueIds select_results(ImportBuilder& b, Term condition, const ValueIds& chosen, const ValueIds& otherwise);

/// The same for two branches that have been written from position `first_node` on. Unless both are harmless, they
/// become the bodies of an If, so that only one runs.
ValueIds lower_branches(ImportBuilder& b, Term condition, const ValueIds& chosen, const ValueIds& otherwise,
                        int64_t first_node);

}  // namespace omf
