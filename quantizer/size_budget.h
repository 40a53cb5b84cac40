#pragma once

#include "quantizer/plan.h"

namespace omf {

/// Takes bits from the weights where that loses the least per byte. Weights stay INT8 to the kernels; with fewer levels
/// they compress better.
class SizeBudget {
 public:
  /// Measures what coarser weights cost each layer. The references must outlive this.
  SizeBudget(const Graph& graph, const QuantPlan& plan, const SampleSet& samples, const Workers& workers);

  /// Lowers bit widths by enough to save about `bytes`, and clears the fitted weights of the layers that it changes.
  /// False if every layer is at its fewest bits already.
  bool save(QuantPlan& plan, int64_t bytes) const;

 private:
  struct Entry {
    std::string layer;
    int64_t weights;
    double loss_per_squared_step;  ///< With the largest weight of a channel as the unit.
  };
  std::vector<Entry> entries_;
};

}  // namespace omf
