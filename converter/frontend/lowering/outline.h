#pragma once

#include <set>

#include "optimizer/builder.h"

// A branch or a trip is first written into the outer graph like any other nodes, so that it sees the constants, scales
// and counts that are known there. These functions then copy its nodes into a body. The originals are left unused.

namespace omf {

using ValueIds = std::vector<ValueId>;
/// In an order in which they can run.
using NodeList = std::vector<const Node*>;

/// The nodes from position `first_node` on that the results depend on.
NodeList nodes_behind(const Builder& b, const ValueIds& results, int64_t first_node);

/// Whether some input can make the node fail the run, so that it must not run unless the source model would run it.
bool may_fail(const Graph& graph, const Node& node);
/// Whether running the nodes `times` times in vain would cost next to nothing, and could not fail. They are then better
/// left in the outer graph, where they can be quantized, put on an NPU and exported.
bool are_harmless(const Graph& graph, const NodeList& nodes, int64_t times = 1);

/// Adds to `values` what the nodes and the results take from the outer graph, but for constants.
void add_outer_values(const Graph& graph, const NodeList& nodes, const ValueIds& results, std::set<ValueId>& values);

/// Requires that `inputs` has all the outer values.
Body make_body(const Graph& graph, const NodeList& nodes, const ValueIds& inputs, const ValueIds& results);

}  // namespace omf
