#pragma once

#include <functional>

#include "optimizer/graph.h"

namespace omf {

/// The graph that a program was lowered from, without its origins and placement.
Graph graph_of(const Program& program);

/// Has `change` rework each body of an If or a Loop, as a graph of its own. It must keep the ports as they are. To
/// reach the bodies within a body, it has to call this again.
void change_bodies(Graph& graph, const std::function<void(const Node& owner, Graph& body)>& change);

}  // namespace omf
