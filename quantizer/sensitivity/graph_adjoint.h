#pragma once

#include <vector>

#include "optimizer/builder.h"
#include "quantizer/sensitivity/adjoints.h"

namespace omf {

/// Builds an adjoint as a small graph, so that it runs on the runtime's vector kernels.
class GraphAdjoint {
 public:
  GraphAdjoint(const Graph& forward, const Node& node);
  GraphAdjoint(const GraphAdjoint&) = delete;
  GraphAdjoint& operator=(const GraphAdjoint&) = delete;

  Builder& builder() { return builder_; }
  /// Of the node's result.
  ValueId gradient() const { return graph_.inputs.front().tensor; }
  /// Makes a value of the forward graph readable in this one.
  ValueId forward(ValueId id);

  /// Sums `result` over the axes along which `operand`, a value of the forward graph, was broadcast.
  Adjoint finish(ValueId result, ValueId operand);

 private:
  const Graph& forward_;
  Graph graph_;
  Builder builder_{graph_};
  std::vector<ValueId> read_;  ///< In the forward graph, for each input after the gradient.
};

/// What an operator gives for these operands.
Tensor apply_operator(const Op& op, const std::vector<Tensor>& operands);

}  // namespace omf
