#pragma once

#include <functional>
#include <vector>

#include "calibration/runner.h"
#include "quantizer/sensitivity/adjoints.h"
#include "support/workers.h"

namespace omf {

/// Runs a float graph forward and then backward, which gives the gradient of every tensor at once.
class BackwardPass {
 public:
  struct Observer {
    /// Gives the gradient to start from. It is asked for each output, and for each operand of an operator whose
    /// derivative is not known, such as a recurrent cell or a sort. Those thus count as outputs.
    std::function<Tensor(ValueId id, const Tensor& value)> seed;
    /// Called once for each float tensor of the graph that has elements.
    std::function<void(ValueId id, const Tensor& value, const Tensor& gradient)> tensor;
    /// Called for each layer, with the gradient of its sums and the part of its input's that comes through it.
    std::function<void(const Node& layer, const Tensor& of_sums, const Tensor& of_input)> layer;
  };

  BackwardPass(const Graph& graph, const Workers& workers);

  void run(const std::vector<Tensor>& inputs, int thread, const Observer& observer);

 private:
  /// How the gradient gets from a node to one operand.
  struct Edge {
    size_t operand;
    Adjoint adjoint;  ///< Empty if the operand is seeded instead.
  };

  size_t original_values_;
  Graph graph_;                           ///< With functions taken out of the nodes that they were fused into.
  std::vector<std::vector<Edge>> edges_;  ///< Per node.
  GraphRunner runner_;
};

}  // namespace omf
