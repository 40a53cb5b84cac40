#pragma once

#include <vector>

#include "optimizer/graph.h"
#include "quantizer/sample_uses.h"
#include "support/workers.h"

namespace omf {

/// What a layer with a scale per token does to its input before it rounds it: (x + shift) * gain, per channel. Its
/// weights and bias undo that. A few channels of a transformer are far larger than the rest, and would otherwise take
/// all the levels. This is the method of SmoothQuant, with a shift added.
struct Smoothing {
  std::vector<float> shift, gain;
  /// The mean squared error of a smoothed input when it is rounded, on the samples. Parameter files do not hold it.
  double input_noise = 0;

  Tensor weights_for(const Tensor& weights) const;
  /// From the original weights.
  Tensor bias_for(const Tensor& weights, const Tensor& bias) const;
};

/// For each layer, the smoothing under which the rounding of its input and its weights together disturbs its sums
/// least. It is empty for a layer whose input is not finite on the samples.
std::vector<Smoothing> fit_smoothing(const Graph& graph, const std::vector<const Node*>& layers,
                                     const FittingSamples& samples, const Workers& workers);

}  // namespace omf
