#pragma once

#include <vector>

#include "format/lengths.h"
#include "optimizer/graph.h"

namespace omf {

/// A model as imported at some lengths, with its folded nodes.
struct ImportedAt {
  Lengths lengths;
  const Graph* graph = nullptr;
};

/// A model may compare its lengths, as in `if length % 64 == 0` or `min(length, 100)`, and so do something else at a
/// length that no probe has. This follows every such comparison and division through the ranges, and gives one length
/// for each outcome that none of `probed` has.
///
/// `imports` were built alike. Throws, with the name of a node, for a comparison that it cannot follow.
std::vector<Lengths> lengths_with_new_outcomes(const Ranges& ranges, const std::vector<ImportedAt>& imports,
                                               const std::vector<Lengths>& probed);

}  // namespace omf
