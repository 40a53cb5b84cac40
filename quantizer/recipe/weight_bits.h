#pragma once

#include <string>
#include <vector>

#include "quantizer/plan.h"
#include "quantizer/sample_uses.h"

namespace omf {

/// Takes bits from the weights where that loses the least per byte. Weights stay INT8 to the kernels; with fewer levels
/// they compress better.
class WeightBitAllocator {
 public:
  /// Measures what coarser weights cost each layer.
  WeightBitAllocator(const Graph& graph, const FittingSamples& samples, const Workers& workers);

  /// Lowers bit widths by enough to save about `bytes`, and clears what was fitted to the layers that it changes. False
  /// if every layer is at its fewest bits already.
  bool save(QuantPlan& plan, int64_t bytes) const;

 private:
  struct LayerCost {
    std::string name;
    int64_t weights;
    /// Rounding noise, and so the loss, grows with the square of the step. One trial thus tells the loss at any width.
    double loss_per_squared_step;
  };

  std::vector<LayerCost> layers_;
};

}  // namespace omf
