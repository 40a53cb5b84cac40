#include "quantizer/recipe/mixed_precision.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "quantizer/recipe/sensitivity.h"

namespace omf {
namespace {

double total_products(const Graph& graph) {
  double total = 1;  // Never zero, since it is divided by.
  for (const Node& node : graph.nodes) total += static_cast<double>(graph.multiply_accumulates(node));
  return total;
}

/// What the quantizer has kept in float of its own accord, which counts against the budget. What could not have been
/// INT8 does not: attention, recurrent cells, and layers that the user or the target rules out.
double share_of_guarded_layers(const Graph& graph, const QuantPlan& plan, const Constraints& constraints) {
  double guarded = 0;
  for (const Node& node : graph.nodes) {
    if (!node.is_layer() || !plan.keeps_in_float(node) || constraints.rule_out_int8(node)) continue;
    guarded += static_cast<double>(graph.multiply_accumulates(node));
  }
  return guarded / total_products(graph);
}

}  // namespace

MixedPrecision::MixedPrecision(std::shared_ptr<const Analysis> analysis, const QuantPlan& plan,
                               const QuantizeOptions& options, const FittingSamples& samples, const Workers& workers)
    : analysis_(std::move(analysis)),
      names_(tensor_names(analysis_->graph())),
      float_share_(share_of_guarded_layers(analysis_->graph(), plan, options.constraints)) {
  const Graph& graph = analysis_->graph();
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    extra_weight_bytes_ += graph.type(node.inputs[Layer::kWeights]).elements() / options.budget.weights_per_extra_byte;
  }
  add_group_parts(plan);
  add_layer_parts(plan);
  measure_sensitivities(plan, samples, workers);
  rank();
}

void MixedPrecision::add_group_parts(const QuantPlan& plan) {
  // About as many as a deep network has residual connections.
  constexpr size_t kMostGroupTrials = 48;
  // In multiply-accumulates: an element is written and read as a float, and quantized apart for the layers.
  constexpr double kEffortPerElement = 12;
  const Graph& graph = analysis_->graph();
  const double total_effort = float_effort(graph);
  const size_t most_parts = affordable_trials(graph, kMostGroupTrials);
  for (size_t index = 0; index < analysis_->groups().size() && parts_.size() < most_parts; ++index) {
    const QuantizationGroup& group = analysis_->groups()[index];
    if (!group.has_other_readers || !group.needs_range() || !is_quantized_by_producers(plan, group)) continue;
    const double effort = kEffortPerElement * static_cast<double>(group.source_elements);
    parts_.push_back({.group = index, .effort_share = effort / total_effort});
  }
}

void MixedPrecision::add_layer_parts(const QuantPlan& plan) {
  std::map<std::string, size_t> input_groups;
  for (size_t index = 0; index < analysis_->groups().size(); ++index) {
    for (const std::string& layer : analysis_->groups()[index].direct_layers) input_groups[layer] = index;
  }
  const Graph& graph = analysis_->graph();
  const double total_effort = float_effort(graph);
  const double all_products = total_products(graph);
  std::vector<const Node*> integer_layers;
  for (const Node& node : graph.nodes) {
    if (node.is_layer() && plan.layers.at(node.name).is_integer()) integer_layers.push_back(&node);
  }

  for (const std::vector<const Node*>& layers : share_out_trials(graph, integer_layers)) {
    Part& part = parts_.emplace_back(Part{.layers = layers});
    if (layers.size() == 1) part.group = input_groups.at(layers.front()->name);
    for (const Node* layer : layers) {
      part.effort_share += float_effort(graph, *layer) / total_effort;
      part.product_share += static_cast<double>(graph.multiply_accumulates(*layer)) / all_products;
    }
  }
}

QuantPlan MixedPrecision::trial_of(const Part& part, const QuantPlan& plan) const {
  QuantPlan alone;
  if (part.is_group()) {
    for (const std::string& name : analysis_->groups()[*part.group].tensors)
      alone.tensors[name] = plan.tensors.at(name);
  }
  for (const Node* layer : part.layers) {
    const std::string& input = names_[layer->inputs[Layer::kInput]];
    alone.layers[layer->name] = plan.layers.at(layer->name);
    alone.tensors[input] = plan.tensors.at(input);
    alone.tensors[input].quantized_by_producer = false;  // Other readers are no part of this trial.
  }
  return alone;
}

void MixedPrecision::measure_sensitivities(const QuantPlan& plan, const FittingSamples& samples,
                                           const Workers& workers) {
  std::vector<QuantPlan> trials;
  trials.reserve(parts_.size());
  for (const Part& part : parts_) trials.push_back(trial_of(part, plan));
  const std::vector<double> losses = trial_losses(analysis_->graph(), trials, samples, workers);
  for (size_t index = 0; index < parts_.size(); ++index) parts_[index].sensitivity = losses[index];

  // A group's layers round it in any case, so only what its other readers lose counts against it.
  for (Part& part : parts_) {
    if (!part.is_group()) continue;
    for (const Part& other : parts_) {
      const bool is_its_layer = !other.is_group() && other.group == part.group;
      if (is_its_layer) part.sensitivity = std::max(0.0, part.sensitivity - other.sensitivity);
    }
  }
}

void MixedPrecision::rank() {
  // Every switch between number formats has some cost, so the tiniest layers do not come first for nothing.
  constexpr double kLeastEffortShare = 1e-4;
  std::ranges::stable_sort(parts_, std::greater(),
                           [](const Part& part) { return part.sensitivity / (part.effort_share + kLeastEffortShare); });
}

double MixedPrecision::remaining_loss() const {
  double sum = 0;
  for (const Part& part : parts_) {
    if (!part.reverted) sum += part.sensitivity;
  }
  return sum;
}

std::vector<MixedPrecision::Part*> MixedPrecision::parts_worth_refining() {
  // Each takes a trial per rule, so only the few that a better range could noticeably help.
  constexpr size_t kMostRefined = 6;
  constexpr double kLeastLossShare = 0.05;
  const double least_sensitivity = kLeastLossShare * remaining_loss();
  std::vector<Part*> chosen;
  for (Part& part : parts_) {
    // The trial of one layer says nothing about a range that other layers share.
    const bool owns_its_range = part.layers.size() == 1 && analysis_->groups()[*part.group].direct_layers.size() == 1;
    if (owns_its_range && part.sensitivity > least_sensitivity) chosen.push_back(&part);
  }
  std::ranges::stable_sort(chosen, std::greater(), &Part::sensitivity);
  chosen.resize(std::min(chosen.size(), kMostRefined));
  return chosen;
}

void MixedPrecision::refine_ranges(QuantPlan& plan, const FittingSamples& samples, const Workers& workers) {
  constexpr std::array kRules{RangeRule::kMinMax, RangeRule::kPercentile, RangeRule::kMse, RangeRule::kKl};
  // A smaller gain may be luck on so few samples.
  constexpr double kClearlyLessLoss = 0.75;

  // The present rule is among them, so it is measured again on the same samples as its rivals.
  const std::vector<Part*> parts = parts_worth_refining();
  std::vector<QuantPlan> trials;
  for (const Part* part : parts) {
    for (const RangeRule rule : kRules) {
      QuantPlan& trial = trials.emplace_back(trial_of(*part, plan));
      TensorPlan& input = trial.tensors.begin()->second;
      input.range = analysis_->range(*part->group, rule);
    }
  }
  const std::vector<double> all_losses = trial_losses(analysis_->graph(), trials, samples, workers);

  for (size_t index = 0; index < parts.size(); ++index) {
    Part& part = *parts[index];
    const QuantizationGroup& group = analysis_->groups()[*part.group];
    const std::span losses = std::span(all_losses).subspan(index * kRules.size(), kRules.size());
    const std::string present_rule = plan.tensors.at(group.tensors.front()).rule;
    const auto is_present = [&](RangeRule rule) { return present_rule == name_of(rule); };
    const size_t present = std::ranges::find_if(kRules, is_present) - kRules.begin();
    const size_t best = std::ranges::min_element(losses) - losses.begin();
    if (losses[best] >= kClearlyLessLoss * losses[present]) continue;
    set_range(plan, group, analysis_->range(*part.group, kRules[best]), name_of(kRules[best]));
    part.sensitivity *= losses[best] / losses[present];
  }
  rank();
}

void MixedPrecision::revert(Part& part, QuantPlan& plan) {
  double total_loss = 0;
  for (const Part& each : parts_) total_loss += each.sensitivity;
  const int64_t percent = total_loss > 0 ? std::lround(100 * part.sensitivity / total_loss) : 0;
  const std::string reason = cat("sensitive: ", percent, "% of the INT8 error");

  part.reverted = true;
  float_share_ += part.product_share;
  if (part.is_group()) set_quantized_by_producers(plan, analysis_->groups()[*part.group], false);
  for (const Node* node : part.layers) {
    LayerPlan& layer = plan.layers.at(node->name);
    if (!layer.is_integer()) continue;
    const int64_t extra_bytes = analysis_->graph().type(node->inputs[Layer::kWeights]).elements();
    if (extra_bytes <= extra_weight_bytes_) {
      extra_weight_bytes_ -= extra_bytes;
      layer = LayerPlan::in_float(reason);
      continue;
    }
    layer.precision = Precision::floating(layer.precision.weights);
    layer.float_reason = reason;
    if (layer.per_tensor_weights) {
      // The target demands that of integer layers only.
      layer.per_tensor_weights = false;
      layer.weights = {};
    }
  }
  feed_float_layers_in_float(plan, analysis_->groups());
}

void MixedPrecision::revert_cheap_parts(QuantPlan& plan, double max_float_share) {
  // Reverting such a part for 1% of the compute removes at least 6% of the loss.
  constexpr double kLeastLossPerEffort = 6;
  // Less is within the noise of the trials.
  constexpr double kLeastLossShare = 0.01;
  const double total_loss = remaining_loss();
  for (Part& part : parts_) {
    const double loss_share = part.sensitivity / total_loss;
    const bool is_cheap = loss_share > kLeastLossShare && loss_share > kLeastLossPerEffort * part.effort_share;
    if (is_cheap && float_share_ + part.product_share <= max_float_share) revert(part, plan);
  }
}

bool MixedPrecision::revert_toward(QuantPlan& plan, const Goal& goal) {
  // Under a cap, room that is left is not spent on a part that loses less than half its share of the compute.
  constexpr double kLeastLossPerEffort = 0.5;
  // Another step may have reverted layers in the meantime.
  const auto is_in_float = [&](const Node* layer) { return plan.keeps_in_float(*layer); };
  for (Part& part : parts_) {
    if (!part.is_group() && std::ranges::all_of(part.layers, is_in_float)) part.reverted = true;
  }
  const double wanted_loss = goal.loss_share_left * remaining_loss();
  bool reverted_any = false;
  for (Part& part : parts_) {
    if (reverted_any && remaining_loss() <= wanted_loss) break;
    if (part.reverted) continue;
    if (goal.max_float_share) {
      const bool exceeds_cap = part.product_share > 0 && float_share_ + part.product_share > *goal.max_float_share;
      const bool hardly_matters = part.sensitivity < kLeastLossPerEffort * part.effort_share * remaining_loss();
      if (exceeds_cap || hardly_matters) continue;
    }
    revert(part, plan);
    reverted_any = true;
  }
  return reverted_any;
}

}  // namespace omf
