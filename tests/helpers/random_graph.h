#pragma once

#include "helpers/tensors.h"
#include "optimizer/graph.h"

namespace omf::test {

/// A graph as the importer leaves one: channels first, layers wrapped in transposes, nothing fused. It is made of the
/// patterns that passes look for, of near misses, and of values that are read twice or are outputs midway.
Graph random_graph(Random& random, int steps);
/// The same, with every other step one that a front end lowers into several operators.
Graph random_lowered_graph(Random& random, int steps);

}  // namespace omf::test
