#pragma once

#include "calibration/statistics/statistics.h"

namespace omf {

/// Predicts from statistics alone how much rounding noise a layer's sums would carry, taking its input channels as
/// independent. It needs no run, so it serves the quick calibration methods too.
class LayerNoise {
 public:
  /// `input` must have the layer's channels.
  LayerNoise(const Graph& graph, const Node& layer, const TensorStats& input);

  /// Noise over signal, at most 1, averaged over the output channels that carry any signal. The input's channels are
  /// multiplied by `gains`, if there are any, and rounded in steps of `step`.
  double share(std::span<const float> gains, float step) const;

 private:
  LayerGeometry g_;
  const TensorStats& input_;
  size_t sampled_outputs_;
  /// Per sampled output channel and input channel of its group, over the taps.
  std::vector<float> energy_, peak_;
};

}  // namespace omf
