#pragma once

#include <span>
#include <vector>

#include "calibration/statistics/statistics.h"

namespace omf {

/// Predicts from statistics alone how much rounding noise the sums of an INT8 layer would carry. It takes the input's
/// channels as independent. It needs no run of the model, so it serves the quick calibration methods too.
class LayerNoise {
 public:
  /// `input` must have the layer's channels, and outlive this.
  LayerNoise(const Graph& graph, const Node& layer, const TensorStats& input);

  /// Noise over signal, at most 1, averaged over the output channels that carry any signal. The input is rounded in
  /// steps of `input_step`. With `gains`, its channels are multiplied by them first, and the weights are divided.
  double over_signal(float input_step, std::span<const float> gains = {}) const;

 private:
  /// The weights between one input channel and one output channel, of which a convolution has one per tap.
  struct Connection {
    float energy = 0;  ///< The sum of their squares.
    float peak = 0;    ///< Their largest magnitude.
  };
  struct OutputChannel {
    size_t first_input;                   ///< The first channel of the group that it reads.
    std::vector<Connection> connections;  ///< Per channel of that group.
  };

  const TensorStats& input_;
  int64_t taps_;
  std::vector<OutputChannel> outputs_;  ///< All, or an evenly spread choice of them.
};

}  // namespace omf
