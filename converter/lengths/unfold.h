#pragma once

// Import folds all that a model computes from its inputs' shapes: positions, causal masks, scales. For a range of
// lengths those have to be computed on the device again. These functions turn them back into nodes, so that what
// differs from length to length is only in attributes, where formulas can follow it.

#include <map>
#include <vector>

#include "optimizer/graph.h"

namespace omf {

enum class Variation : uint8_t { kInValues, kInShape };
using VaryingConstants = std::map<ValueId, Variation>;

/// Whether two imports, with their folded nodes, went the same way. An id then means the same in both.
bool were_built_alike(const Graph& a, const Graph& b);

/// The constants that are not the same in all of some graphs, which were built alike.
VaryingConstants find_varying_constants(const std::vector<const Graph*>& graphs);

/// Replaces those constants with nodes that compute them. Throws, with the name of a node, if it cannot.
Graph unfold(Graph graph, const VaryingConstants& varying);

}  // namespace omf
