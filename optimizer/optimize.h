#pragma once

#include <span>

#include "optimizer/graph.h"

namespace omf {

struct Pass {
  const char* name;
  bool (*run)(Graph&);
};

/// The passes that optimize() runs, in order.
std::span<const Pass> optimization_passes();

/// Folds, fuses and lays out an imported graph, and gives every node a unique name.
void optimize(Graph& graph);
/// Layers choose first, since theirs are the names that users look for.
void make_names_unique(Graph& graph);

}  // namespace omf
