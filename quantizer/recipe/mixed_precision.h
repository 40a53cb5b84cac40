#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "quantizer/analysis.h"
#include "quantizer/recipe/budget.h"
#include "quantizer/sensitivity/plan_losses.h"

namespace omf {

/// Knows where a plan's loss comes from, and reverts to float what removes the most of it for the least compute. It
/// remembers what it has reverted, so it belongs with one plan and is copied with it.
class MixedPrecision {
 public:
  /// `losses` are those of the parts that `plan` quantizes.
  MixedPrecision(const PlanLosses& losses, std::shared_ptr<const Analysis> analysis, const QuantPlan& plan,
                 const RecipeBudget& budget);

  /// The sum of the sensitivities of the parts that are still quantized. Small losses about add up.
  double remaining_loss() const;
  size_t parts_reverted() const;
  /// Whether the last call of revert_toward() fell short of its goal for lack of room.
  bool ran_out_of_budget() const { return ran_out_of_budget_; }

  /// Reverts the parts whose share of the loss is far above their share of the time. False if there are none.
  bool revert_cheap_parts(QuantPlan& plan, double max_float_share);

  struct Goal {
    double loss_share_left = 0;             ///< Stop once this share of the present loss should be left,
    size_t most_parts = SIZE_MAX;           ///< or once this many more parts are reverted.
    std::optional<double> max_float_share;  ///< Unset where accuracy has to be reached at any cost.
    bool must_pay = false;                  ///< Leave the parts that lose far less than their share of the time.
  };
  /// Reverts further parts, best first. False if there was none to revert.
  bool revert_toward(QuantPlan& plan, const Goal& goal);

 private:
  /// What is reverted as a whole: a layer with its input, or a quantization group whose producers could write floats
  /// for the readers that are not layers.
  struct Part {
    const Node* layer = nullptr;
    size_t group = 0;  ///< If there is no layer.
    double sensitivity = 0;
    double effort_share = 0;   ///< What reverting it costs, as a share of the graph's float_effort().
    double product_share = 0;  ///< Of the graph's multiply-accumulates.
    bool reverted = false;
  };

  /// Where operators cannot mix formats, a tensor in float takes the layers that write it along.
  void add_costs_of_one_format();
  bool fits(const Part& part, double max_float_share) const;
  void revert(Part& part, QuantPlan& plan);

  std::shared_ptr<const Analysis> analysis_;
  std::vector<Part> parts_;  ///< Those with the most loss for their cost first.
  double total_loss_ = 0;
  double float_share_ = 0;          ///< Of multiply-accumulates, as far as it counts against the budget.
  int64_t extra_weight_bytes_ = 0;  ///< What is left of the budget for FP16 weights.
  bool ran_out_of_budget_ = false;
};

}  // namespace omf
