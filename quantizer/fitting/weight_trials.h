#pragma once

#include <functional>
#include <vector>

#include "calibration/samples/samples.h"
#include "optimizer/graph.h"
#include "support/workers.h"

namespace omf {

/// Gives a node another constant for one of its operands. Others that read the old one keep it.
void set_constant(Graph& graph, Node& node, size_t operand, const Tensor& constant);

/// A change to some constants of a graph.
struct WeightTrial {
  size_t first_node;  ///< The position of the earliest node that it changes.
  std::function<void(Graph&)> apply;
};

/// How far each change alone moves the outputs of a float graph, or the logits behind them: the squared error over the
/// squared values, summed over the outputs. It uses a few of the samples, and runs only what follows a change.
std::vector<double> weight_trial_losses(const Graph& graph, const std::vector<WeightTrial>& trials,
                                        const SampleSet& samples, const Workers& workers);

}  // namespace omf
