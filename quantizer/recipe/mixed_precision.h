#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "quantizer/analysis.h"
#include "quantizer/quantize.h"

namespace omf {

/// Knows where a plan's loss comes from, and reverts to float what removes the most of it for the least compute. It
/// remembers what it has reverted, so it belongs with one plan and is copied with it.
class MixedPrecision {
 public:
  /// Measures the sensitivity of every part that `plan` quantizes.
  MixedPrecision(std::shared_ptr<const Analysis> analysis, const QuantPlan& plan, const QuantizeOptions& options,
                 const FittingSamples& samples, const Workers& workers);

  /// Tries the other range rules on the inputs of the most sensitive layers, and adopts those that are clearly better.
  void refine_ranges(QuantPlan& plan, const FittingSamples& samples, const Workers& workers);

  /// Reverts the parts whose share of the loss is far above their share of the compute.
  void revert_cheap_parts(QuantPlan& plan, double max_float_share);

  struct Goal {
    double loss_share_left;                 ///< Stop once this share of the present loss should be left.
    std::optional<double> max_float_share;  ///< Unset where accuracy has to be reached at any cost.
  };
  /// Reverts further parts, best first. False if there was none to revert.
  bool revert_toward(QuantPlan& plan, const Goal& goal);

 private:
  /// What is quantized alone in a trial, and reverted as a whole. It is either some layers with their inputs, or a
  /// quantization group whose producers could write floats for the readers that are not layers.
  struct Part {
    std::vector<const Node*> layers;
    std::optional<size_t> group;  ///< For a single layer, that of its input.
    double sensitivity = 0;
    double effort_share = 0;   ///< What reverting it costs, as a share of the graph's float_effort().
    double product_share = 0;  ///< Of the graph's multiply-accumulates.
    bool reverted = false;

    bool is_group() const { return layers.empty(); }
  };

  void add_group_parts(const QuantPlan& plan);
  void add_layer_parts(const QuantPlan& plan);
  /// The plan that quantizes nothing but `part`.
  QuantPlan trial_of(const Part& part, const QuantPlan& plan) const;
  void measure_sensitivities(const QuantPlan& plan, const FittingSamples& samples, const Workers& workers);
  std::vector<Part*> parts_worth_refining();
  /// Puts first the parts with the most loss per unit of effort.
  void rank();
  /// The sum of the sensitivities of the parts that are still quantized. Small losses about add up.
  double remaining_loss() const;
  void revert(Part& part, QuantPlan& plan);

  std::shared_ptr<const Analysis> analysis_;
  std::vector<std::string> names_;
  std::vector<Part> parts_;
  double float_share_;              ///< Of multiply-accumulates, as far as it counts against the budget.
  int64_t extra_weight_bytes_ = 0;  ///< What is left of the budget for FP16 weights.
};

}  // namespace omf
