#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "calibration/statistics/statistics.h"
#include "quantizer/compression_plan.h"
#include "quantizer/precision.h"
#include "quantizer/smoothing.h"

namespace omf {

/// The coarsest weights. With fewer than their 15 levels, a layer needs training to stay of use.
constexpr int kFewestWeightBits = 4;

/// How an activation is quantized.
struct TensorPlan {
  Range range;       ///< What its levels cover.
  Range observed;    ///< On the calibration samples.
  std::string rule;  ///< How the range was chosen.
  /// Whether the node that computes it writes it in 8 bits, so that every reader gets rounded values. Otherwise it is
  /// written in float, and integer layers read a quantized copy.
  bool quantized_by_producer = false;
};

/// Who has kept a layer in float.
enum class FloatCause : uint8_t {
  kGuard,     ///< INT8 would ruin its result.
  kRuledOut,  ///< The user or the target.
  kChosen,    ///< The recipe, for accuracy. Only this counts against the budget.
};

/// How a layer is quantized.
struct LayerPlan {
  Precision precision = Precision::integer();
  std::string float_reason;  ///< Why it computes in float, if it does.
  FloatCause float_cause = FloatCause::kGuard;
  bool per_tensor_weights = false;  ///< The target has one weight scale for all its channels.
  /// Set for a layer that rounds each token to 8 bits as it runs. It reads and writes floats and needs no range, so to
  /// its neighbours, and in `precision`, it is a float layer with integer weights. Those are the smoothed ones.
  std::optional<Smoothing> per_token;

  // Fitted to the calibration samples, and fitted again when a plan is read from a file.
  Tensor weights;  ///< In the format of `precision`. If unset, each weight is rounded to its nearest level.
  std::vector<float> bias_correction;  ///< Fitted weights may rely on it.

  /// A layer in float has FP16 weights unless there is a reason for others: they lose next to nothing, at half the
  /// size.
  static LayerPlan in_float(std::string reason, NumberFormat weight_format = NumberFormat::fp16(),
                            FloatCause cause = FloatCause::kGuard) {
    return {.precision = Precision::floating(weight_format), .float_reason = std::move(reason), .float_cause = cause};
  }

  static LayerPlan with_scale_per_token(Smoothing smoothing, NumberFormat weight_format = NumberFormat::int8()) {
    return {.precision = Precision::floating(weight_format), .per_token = std::move(smoothing)};
  }

  bool is_integer() const { return precision.is_integer(); }
};

/// By the name of a tensor, a number for each of its channels.
using PerChannel = std::map<std::string, std::vector<float>>;

/// What equalization does to each channel: it is multiplied by a factor, and then an offset is added.
struct ChannelGains {
  PerChannel factors, offsets;

  /// For any tensor, named here or not.
  float factor(const std::string& tensor, size_t channel) const;
  float offset(const std::string& tensor, size_t channel) const;
};

/// Every decision that turns a float graph into a quantized one. It is keyed by names, so that it fits the same model
/// at another input shape, and people can edit it.
struct QuantPlan {
  ChannelGains gains;
  std::map<std::string, TensorPlan> tensors;  ///< Ranges are those after equalization.
  std::map<std::string, LayerPlan> layers;
  std::set<std::string> int8_products;  ///< The attention and the recurrent cells that multiply in 8 bits.
  bool compensated_rounding = false;
  bool weighted_rounding = false;  ///< Its patches are drawn by sensitivity.
  bool bias_correction = false;
  bool skips_outliers = false;  ///< Nothing was fitted to the outlying_samples().
  CompressionPlan compression;  ///< Pruning and packed weights, which stages outside the recipe decide.
  SumLevelsByLayer sum_levels;  ///< For exports. They are measured once the rest is settled.

  /// Null for a tensor that has no range.
  const TensorPlan* find_tensor(const std::string& name) const;
  /// The step of a layer's input, or 0 if the layer computes in float. `names` is from tensor_names().
  float input_step(const Node& layer, const std::vector<std::string>& names) const;
  /// For a layer that has ended up in float: why. Empty if the plan does not name it.
  std::string float_reason(const std::string& layer) const;
  /// Whether the plan names the node as a layer that computes in float, or has a scale per token.
  bool keeps_in_float(const Node& node) const;
  bool has_scale_per_token(const Node& node) const;
  bool has_scales_per_token() const;
  bool multiplies_in_float(const Node& node) const { return keeps_in_float(node) && !has_scale_per_token(node); }
  /// Whether a layer has to compute in float, whatever its precision, since its result is not rounded and it cannot mix
  /// formats. Its weights stay as planned.
  bool lacks_integer_result(const Graph& graph, const Node& layer) const;
};

/// Quantizes an equalized graph. Layers that the plan does not name stay as they are.
Graph apply_plan(Graph graph, const QuantPlan& plan);

/// Rounds to their nearest levels the weights that the plan has not fitted yet, so that trials can share them.
void round_remaining_weights(const Graph& graph, QuantPlan& plan);

/// The shares of all multiply-accumulates that are done in float under a plan, by cause.
struct FloatShares {
  double chosen = 0, guarded = 0, ruled_out = 0;
  double no_int8_form = 0;  ///< Products of two computed tensors, and recurrent cells, that are in float.
};
FloatShares float_shares(const Graph& graph, const QuantPlan& plan);
/// Their sum.
double float_share(const Graph& graph, const QuantPlan& plan);

}  // namespace omf
