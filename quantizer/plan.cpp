#include "quantizer/plan.h"

#include <algorithm>

#include "calibration/statistics/range_rules.h"
#include "quantizer/weights.h"

namespace omf {

float ChannelGains::factor(const std::string& tensor, size_t channel) const {
  const auto found = factors.find(tensor);
  return found == factors.end() ? 1 : found->second.at(channel);
}

float ChannelGains::offset(const std::string& tensor, size_t channel) const {
  const auto found = offsets.find(tensor);
  return found == offsets.end() ? 0 : found->second.at(channel);
}

const TensorPlan* QuantPlan::find_tensor(const std::string& name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

float QuantPlan::input_step(const Node& layer, const std::vector<std::string>& names) const {
  const TensorPlan* input = find_tensor(names[layer.inputs[Layer::kInput]]);
  return input != nullptr && layers.at(layer.name).is_integer() ? step_for(input->range) : 0;
}

std::string QuantPlan::float_reason(const std::string& layer) const {
  const auto found = layers.find(layer);
  if (found == layers.end()) return "";
  return found->second.is_integer() ? "its weights or sums do not fit integers" : found->second.float_reason;
}

bool QuantPlan::lacks_integer_result(const Graph& graph, const Node& layer) const {
  if (!graph.needs_one_format(layer) || !layers.contains(layer.name)) return false;
  const TensorPlan* result = find_tensor(layer.name);
  return result == nullptr || !result->quantized_by_producer;
}

bool QuantPlan::keeps_in_float(const Node& node) const {
  const auto found = layers.find(node.name);
  return found != layers.end() && !found->second.is_integer();
}

bool QuantPlan::has_scale_per_token(const Node& node) const {
  const auto found = layers.find(node.name);
  return found != layers.end() && found->second.per_token;
}

bool QuantPlan::has_scales_per_token() const {
  return std::ranges::any_of(layers, [](const auto& entry) { return entry.second.per_token.has_value(); });
}

void round_remaining_weights(const Graph& graph, QuantPlan& plan) {
  const std::vector<std::string> names = tensor_names(graph);
  for (const Node& node : graph.nodes) {
    if (!node.is_layer() || !plan.layers.contains(node.name)) continue;
    LayerPlan& layer = plan.layers.at(node.name);
    if (layer.weights) continue;
    Tensor weights = *graph.constant(node.inputs[Layer::kWeights]);
    if (layer.per_token) weights = layer.per_token->weights_for(weights);
    layer.weights = round_weights(weights, weight_scheme(graph, node, layer, plan.input_step(node, names)));
  }
}

FloatShares float_shares(const Graph& graph, const QuantPlan& plan) {
  double total = 0;
  for (const Node& node : graph.nodes) total += static_cast<double>(graph.multiply_accumulates(node));
  FloatShares shares;
  if (total == 0) return shares;
  for (const Node& node : graph.nodes) {
    const double share = static_cast<double>(graph.multiply_accumulates(node)) / total;
    if (plan.int8_products.contains(node.name) || plan.has_scale_per_token(node)) continue;
    if (!node.is_layer()) shares.no_int8_form += share;
    if (!node.is_layer()) continue;
    if (!plan.keeps_in_float(node)) {
      if (plan.lacks_integer_result(graph, node)) shares.ruled_out += share;
      continue;
    }
    const FloatCause cause = plan.layers.at(node.name).float_cause;
    if (cause == FloatCause::kChosen) shares.chosen += share;
    if (cause == FloatCause::kGuard) shares.guarded += share;
    if (cause == FloatCause::kRuledOut) shares.ruled_out += share;
  }
  return shares;
}

double float_share(const Graph& graph, const QuantPlan& plan) {
  const FloatShares shares = float_shares(graph, plan);
  return shares.chosen + shares.guarded + shares.ruled_out + shares.no_int8_form;
}

}  // namespace omf
