#pragma once

#include "optimizer/soc.h"

/// Decides which nodes run on the NPU, and records why the others do not, in Node::placement.
namespace omf {

/// Whether a glob matches the node's name, or the name or ONNX operator type of a node that was fused into it.
bool matches_node(const std::string& pattern, const Node& node);

/// Applies the profile's rules and the user's patterns.
void place_by_rules(Graph& graph, const Soc& soc, const std::vector<std::string>& cpu_patterns);

}  // namespace omf
