#pragma once

#include "optimizer/graph.h"

namespace omf {

struct Lowered {
  Program program;              ///< Operation i is node i of the graph.
  std::vector<ValueId> values;  ///< Per tensor of the program, the value that it holds.
};

/// Makes a graph runnable: numbers its tensors, turns the biases of INT8 layers into integers and plans memory. Without
/// `partitions` everything is on the CPU.
Lowered lower(const Graph& graph, std::vector<Partition> partitions = {});

}  // namespace omf
