#include "quantizer/recipe/mixed_precision.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "quantizer/recipe/trials.h"

namespace omf {

MixedPrecision::MixedPrecision(const PlanLosses& losses, std::shared_ptr<const Analysis> analysis,
                               const QuantPlan& plan, const RecipeBudget& budget)
    : analysis_(std::move(analysis)) {
  // In multiply-accumulates: an element is written and read as a float, and quantized apart for the layers.
  constexpr double kEffortPerElement = 12;
  const Graph& graph = analysis_->graph();
  const double total_effort = float_effort(graph);
  double all_products = 1;  // Never zero, since it is divided by.
  for (const Node& node : graph.nodes) all_products += static_cast<double>(graph.multiply_accumulates(node));

  for (const auto& [group, loss] : losses.of_other_readers) {
    const double effort = kEffortPerElement * static_cast<double>(analysis_->groups()[group].source_elements);
    parts_.push_back({.group = group, .sensitivity = loss, .effort_share = effort / total_effort});
  }
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    extra_weight_bytes_ += graph.type(node.inputs[Layer::kWeights]).elements() / budget.weights_per_extra_byte;
    if (plan.multiplies_in_float(node)) continue;
    parts_.push_back({.layer = &node,
                      .sensitivity = losses.of_layers.at(node.name),
                      .effort_share = float_effort(graph, node) / total_effort,
                      .product_share = static_cast<double>(graph.multiply_accumulates(node)) / all_products});
  }
  add_costs_of_one_format();
  total_loss_ = remaining_loss();

  // The budget counts multiply-accumulates, so those weigh most. Every switch between number formats has some cost too,
  // so the tiniest layers do not come first for nothing.
  constexpr double kWeightOfEffort = 0.1;
  constexpr double kCostOfSwitch = 1e-4;
  std::ranges::stable_sort(parts_, std::greater(), [](const Part& part) {
    return part.sensitivity / (part.product_share + kWeightOfEffort * part.effort_share + kCostOfSwitch);
  });
}

void MixedPrecision::add_costs_of_one_format() {
  // An island of float cuts an NPU's partition twice, since the CPU converts at both ends. Two more launches and
  // transfers take about this share of the time that a model for a phone needs there.
  constexpr double kEffortOfIsland = 0.1;
  const MixedFormats mixed_formats = analysis_->graph().mixed_formats;
  if (mixed_formats == MixedFormats::kAnywhere) return;

  std::map<std::string, double> product_shares;
  for (const Part& part : parts_) {
    if (part.layer != nullptr) product_shares[part.layer->name] = part.product_share;
  }
  for (Part& part : parts_) {
    if (mixed_formats == MixedFormats::kOnCpuOnly) part.effort_share += kEffortOfIsland;
    for (size_t index = 0; index < analysis_->groups().size(); ++index) {
      const QuantizationGroup& group = analysis_->groups()[index];
      const bool reverts_group =
          part.layer == nullptr ? index == part.group : std::ranges::count(group.direct_layers, part.layer->name) > 0;
      if (!reverts_group) continue;
      for (const std::string& writer : group.dependent_writers) part.product_share += product_shares[writer];
    }
  }
}

double MixedPrecision::remaining_loss() const {
  double sum = 0;
  for (const Part& part : parts_) {
    if (!part.reverted) sum += part.sensitivity;
  }
  return sum;
}

size_t MixedPrecision::parts_reverted() const { return std::ranges::count_if(parts_, &Part::reverted); }

bool MixedPrecision::fits(const Part& part, double max_float_share) const {
  // Whoever allows no float at all wants no islands of it either.
  if (max_float_share == 0 && analysis_->graph().mixed_formats == MixedFormats::kOnCpuOnly) return false;
  return (part.layer == nullptr && part.product_share == 0) || float_share_ + part.product_share <= max_float_share;
}

void MixedPrecision::revert(Part& part, QuantPlan& plan) {
  part.reverted = true;
  float_share_ += part.product_share;
  if (part.layer == nullptr) {
    set_quantized_by_producers(plan, analysis_->groups()[part.group], false);
    return;
  }
  LayerPlan& layer = plan.layers.at(part.layer->name);
  const int64_t extra_bytes = analysis_->graph().type(part.layer->inputs[Layer::kWeights]).elements();
  if (extra_bytes <= extra_weight_bytes_) {
    extra_weight_bytes_ -= extra_bytes;
    layer = {.precision = Precision::floating(NumberFormat::fp16())};
  } else {
    layer.precision = Precision::floating(layer.precision.weights);
    if (std::exchange(layer.per_token, std::nullopt)) layer.weights = {};
    // The target demands one weight scale of integer layers only.
    if (std::exchange(layer.per_tensor_weights, false)) layer.weights = {};
  }
  const int64_t percent = total_loss_ > 0 ? std::lround(100 * part.sensitivity / total_loss_) : 0;
  layer.float_reason = cat("sensitive: ", percent, "% of the INT8 error");
  layer.float_cause = FloatCause::kChosen;
}

bool MixedPrecision::revert_cheap_parts(QuantPlan& plan, double max_float_share) {
  // Reverting such a part for 1% of the time removes at least 6% of the loss.
  constexpr double kLeastLossPerEffort = 6;
  // Less is within the error of the prediction.
  constexpr double kLeastLossShare = 0.01;
  const size_t before = parts_reverted();
  for (Part& part : parts_) {
    const double least_share = std::max(kLeastLossShare, kLeastLossPerEffort * part.effort_share);
    const bool is_cheap = part.sensitivity > least_share * total_loss_;
    if (!part.reverted && is_cheap && fits(part, max_float_share)) revert(part, plan);
  }
  feed_float_layers_in_float(plan, analysis_->groups());
  return parts_reverted() > before;
}

bool MixedPrecision::revert_toward(QuantPlan& plan, const Goal& goal) {
  constexpr double kLeastLossPerEffort = 0.5;
  // Another step may have reverted layers in the meantime.
  for (Part& part : parts_) {
    if (part.layer != nullptr && plan.multiplies_in_float(*part.layer)) part.reverted = true;
  }
  double loss = remaining_loss();
  const double wanted_loss = goal.loss_share_left * loss;
  size_t count = 0;
  const auto is_done = [&] { return count == goal.most_parts || (count > 0 && loss <= wanted_loss); };
  bool lacked_room = false;
  for (Part& part : parts_) {
    if (is_done()) break;
    const bool hardly_matters = goal.must_pay && part.sensitivity < kLeastLossPerEffort * part.effort_share * loss;
    if (part.reverted || hardly_matters) continue;
    if (goal.max_float_share && !fits(part, *goal.max_float_share)) {
      lacked_room = true;
      continue;
    }
    revert(part, plan);
    loss -= part.sensitivity;
    ++count;
  }
  ran_out_of_budget_ = lacked_room && !is_done();
  feed_float_layers_in_float(plan, analysis_->groups());
  return count > 0;
}

}  // namespace omf
