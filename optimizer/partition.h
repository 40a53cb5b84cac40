#pragma once

#include "optimizer/soc.h"

namespace omf {

/// Reorders the nodes of a placed graph into as few runs per device as their dependencies allow. Runs execute one after
/// the other, so they cannot form a cycle. What a half-precision NPU reads is given its number format.
std::vector<Partition> partition(Graph& graph, const Soc& soc);

}  // namespace omf
