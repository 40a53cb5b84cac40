#pragma once

#include "optimizer/graph.h"

/// Our kernels apply any activation to an INT8 layer's exact sums, and write INT8 or float as needed. Those of NNRt and
/// of most other runtimes take INT8, give INT8, and fuse only a clip. These passes bring a graph into that form.
namespace omf {

/// Makes a node of its own of all that follows a layer's sums, but for a clip, so that calibration finds a range for
/// each tensor between them. The graph computes the same. It does nothing for MixedFormats::kAnywhere.
void split_for_integer_kernels(Graph& graph, MixedFormats mixed_formats);

/// For such a graph once it is quantized: a float layer leaves the rounding of its result to a Convert, and the factors
/// that equalization has had no use for are dropped.
void tidy_for_integer_kernels(Graph& graph);

}  // namespace omf
