#pragma once

#include <map>
#include <string>
#include <vector>

#include "quantizer/sample_uses.h"
#include "quantizer/sensitivity/channel_loss.h"

namespace omf {

/// The loss per unit of squared error, per channel.
struct LayerSensitivity {
  std::vector<double> of_input;  ///< Of an error that only this layer reads.
  std::vector<double> of_sums;
};

/// How much each channel of each tensor matters to the outputs of a float graph, by name.
///
/// A small error `e` of a tensor changes the outputs by `J e`, where J is the Jacobian, and the loss is the square of
/// that. One backward pass from a vector of random signs `r` gives `r'J` for all tensors at once, and `(r'J e)^2` is
/// the loss on average (Hutchinson's estimator). That takes a few runs of the model per sample, where trying each
/// tensor by itself would take a run for each.
struct SensitivityProfile {
  std::map<std::string, TensorLoss> tensors;  ///< Those that bring values into a quantization group.
  std::map<std::string, LayerSensitivity> layers;
  size_t samples = 0;  ///< How many it was measured on.
  /// Predictions know only what the samples showed. This share of the loss from rounding, split evenly among the
  /// groups, is given up for room beyond that: once for quiet channels, and once for whole ranges.
  double share_for_room = 0;

  /// The prediction for a model whose inputs go little further than the samples do, and whose clipping errors are
  /// independent. It leads to tighter ranges.
  SensitivityProfile without_caution() const;
};

/// A dozen samples show how far values go roughly, and this many well.
constexpr size_t kMostProfileSamples = 48;

/// `statistics` are the graph's own on `samples`.
SensitivityProfile measure_profile(const Graph& graph, const Statistics& statistics, const FittingSamples& samples,
                                   const Workers& workers);

}  // namespace omf
