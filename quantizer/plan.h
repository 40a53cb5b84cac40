#pragma once

#include <map>

#include "calibration/statistics/statistics.h"

namespace omf {

constexpr int kFewestWeightBits = 4;
constexpr int kInt8Bits = 8;
constexpr int kHalfBits = 16;
constexpr int kFloatBits = 32;

struct TensorPlan {
  Range range;          ///< What the 256 levels cover.
  Range observed;       ///< On the calibration samples.
  std::string rule;     ///< How the range was chosen.
  bool stored = false;  ///< Every reader gets the quantized form. Otherwise only INT8 layers do.
};

struct LayerPlan {
  bool int8 = true;             ///< Runs on the integer kernels. Otherwise its activations are float.
  int weight_bits = kInt8Bits;  ///< 4 to 8 are stored as INT8, 16 as FP16 and 32 as they are.
  std::string reason;           ///< Why it is float.
  bool per_tensor = false;      ///< The target has one weight scale for all its channels.

  // Fitted to the calibration samples, and fitted again when a plan is read from a file.
  Tensor weights;  ///< At `weight_bits`. If unset, each weight is rounded to its nearest level.
  std::vector<float> bias_correction;
};

/// Per tensor, the factor by which each channel is multiplied.
using ChannelGains = std::map<std::string, std::vector<float>>;

/// Every decision that turns a float graph into a quantized one. It is keyed by names, so that it fits the same model
/// at another input shape, and people can edit it.
struct QuantPlan {
  ChannelGains gains;
  std::map<std::string, TensorPlan> tensors;  ///< Ranges are those after equalization.
  std::map<std::string, LayerPlan> layers;
  bool compensated_rounding = false, bias_correction = false;
  bool stores_tensors = true;   ///< Otherwise the target has floats between its layers.
  bool skips_outliers = false;  ///< Nothing was fitted to the outlying_samples().

  void keep_float(const std::string& layer, const std::string& reason, int weight_bits) {
    layers[layer] = {false, weight_bits, reason};
  }

  /// For a layer that has ended up in float: why. Empty if the plan does not name it.
  std::string float_reason(const std::string& layer) const {
    if (!layers.contains(layer)) return "";
    return layers.at(layer).int8 ? "its weights or sums do not fit integers" : layers.at(layer).reason;
  }
};

/// Quantizes an equalized graph. Layers that the plan does not name stay as they are.
Graph apply_plan(Graph graph, const QuantPlan& plan);

/// The share of multiply-accumulates that the plan leaves in float.
double float_share(const Graph& graph, const QuantPlan& plan);

}  // namespace omf
