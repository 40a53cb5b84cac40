#include "quantizer/per_token.h"

#include <algorithm>
#include <utility>

#include "optimizer/placement.h"
#include "optimizer/rewriter.h"
#include "quantizer/epsilons.h"
#include "quantizer/rounding.h"
#include "quantizer/weights.h"

namespace omf {
namespace {

/// Per value, whether its small elements matter as much as its large ones further on, as those of a spectrum do on
/// their way to a root or a logarithm. A sum over many elements ends that.
std::vector<bool> needs_small_values(const Graph& graph) {
  std::vector<bool> needs(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool keeps_elements_apart = is_elementwise(node->op) || graph.value_rule(*node) == ValueRule::kCopied;
    for (size_t operand = 0; operand < node->inputs.size(); ++operand) {
      const ValueId id = node->inputs[operand];
      if (id == kAbsent) continue;
      const PrecisionNeed need = node->precision_need(operand);
      const bool is_exacting = need == PrecisionNeed::kTinyValues || need == PrecisionNeed::kAllDigits;
      if (is_exacting || (keeps_elements_apart && needs[node->output()])) needs[id] = true;
    }
  }
  return needs;
}

bool may_be_dynamic(const Node& node, const Constraints& constraints) {
  const auto matches = [&](const std::string& pattern) { return matches_node(pattern, node); };
  return !node.placement.on_npu() && !constraints.needs_fixed_scales &&
         std::ranges::none_of(constraints.keep_float, matches);
}

}  // namespace

bool can_have_int8_products(const Node& node) {
  return node.as<Attention>() != nullptr || node.as<Recurrent>() != nullptr;
}

bool is_sequence_model(const Graph& graph) { return std::ranges::any_of(graph.nodes, can_have_int8_products); }

std::vector<const Node*> per_token_candidates(const Graph& graph, const Constraints& constraints) {
  if (!is_sequence_model(graph)) return {};
  const EpsilonPaths epsilons = find_epsilon_paths(graph);
  const std::vector<bool> is_exacting = needs_small_values(graph);
  std::vector<const Node*> layers;
  for (const Node& node : graph.nodes) {
    if (!node.is_layer() || !may_be_dynamic(node, constraints) || constraints.float_layers.contains(node.name))
      continue;
    const LayerGeometry g = graph.geometry(node);
    const bool has_tokens = g.can_be_dynamic() && g.out_pixels() > 0 && std::min(g.in_height, g.in_width) == 1;
    const bool is_guarded = epsilons.float_layers.contains(node.name) || is_exacting[node.output()];
    if (has_tokens && !is_guarded && graph.constant(node.inputs[Layer::kInput]) == nullptr) layers.push_back(&node);
  }
  return layers;
}

std::vector<const Node*> int8_product_candidates(const Graph& graph, const Constraints& constraints) {
  // Fewer queries do not repay rounding the keys and values, which is done in every run.
  constexpr int64_t kFewestQueries = 16;
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes) {
    if (!can_have_int8_products(node) || !may_be_dynamic(node, constraints)) continue;
    if (const auto* attention = node.as<Attention>()) {
      const AttentionGeometry g = attention->geometry(graph.operands(node.inputs));
      if (g.queries < kFewestQueries || g.key_size > kDeepestDynamicProduct) continue;
    }
    nodes.push_back(&node);
  }
  return nodes;
}

void constrain_sequence_plan(const Graph& graph, QuantPlan& plan, const Constraints& constraints) {
  for (const Node& node : graph.nodes) {
    if (may_be_dynamic(node, constraints)) continue;
    plan.int8_products.erase(node.name);
    if (!plan.has_scale_per_token(node)) continue;
    const std::string reason = constraints.float_reason(graph, node).value_or("the target has no scales per token");
    plan.layers.at(node.name) = LayerPlan::in_float(reason, NumberFormat::fp16(), FloatCause::kRuledOut);
  }
}

void fit_per_token_weights(const Graph& graph, QuantPlan& plan, const FittingSamples& samples, const Workers& workers) {
  const auto is_unfitted = [&](const Node& node) {
    return plan.has_scale_per_token(node) && !plan.layers.at(node.name).weights;
  };
  if (std::ranges::none_of(graph.nodes, is_unfitted)) return;

  // With their smoothing spelled out in front of them, they are ordinary layers to the rounding.
  Graph smoothed = graph;
  QuantPlan ordinary = plan;
  rewrite(smoothed, [&](Rewriter& rw, const Node& node) {
    if (!is_unfitted(node)) return kAbsent;
    const Smoothing smoothing = *std::exchange(ordinary.layers.at(node.name).per_token, std::nullopt);
    const Tensor& weights = *rw.graph().constant(node.inputs[Layer::kWeights]);
    std::vector<ValueId> inputs = node.inputs;
    const ValueId shifted = rw.binary(BinaryKind::kAdd, inputs[Layer::kInput], rw.floats(smoothing.shift));
    inputs[Layer::kInput] = rw.binary(BinaryKind::kMul, shifted, rw.floats(smoothing.gain));
    inputs[Layer::kBias] = rw.constant(smoothing.bias_for(weights, *rw.graph().constant(inputs[Layer::kBias])));
    inputs[Layer::kWeights] = rw.constant(smoothing.weights_for(weights));
    return rw.rebuild(node, node.op, inputs);
  });
  CompensatedRounding(smoothed, samples, workers).fit(ordinary);
  for (const Node& node : graph.nodes) {
    if (is_unfitted(node)) plan.layers.at(node.name).weights = ordinary.layers.at(node.name).weights;
  }
}

void make_layer_dynamic(Builder& builder, Node& layer, const LayerPlan& plan) {
  const Smoothing& smoothing = plan.per_token.value();
  const Tensor& weights = *builder.graph().constant(layer.inputs[Layer::kWeights]);
  const Tensor& bias = *builder.graph().constant(layer.inputs[Layer::kBias]);
  const Tensor rounded =
      plan.weights ? plan.weights : round_weights(smoothing.weights_for(weights), {.format = plan.precision.weights});
  if (!rounded.type().encoding.is_int8()) return;  // Some weight is not finite.
  ensure(rounded.shape() == weights.shape(), "the plan is for another input shape");
  layer.inputs.resize(Layer::kOperandCount, kAbsent);
  layer.inputs[Layer::kBias] = builder.constant(smoothing.bias_for(weights, bias));
  layer.inputs[Layer::kWeights] = builder.constant(rounded);
  layer.inputs[Layer::kInputShift] = builder.floats(smoothing.shift);
  layer.inputs[Layer::kInputGain] = builder.floats(smoothing.gain);
}

void apply_int8_products(Graph& graph, const QuantPlan& plan) {
  for (Node& node : graph.nodes) {
    if (!plan.int8_products.contains(node.name)) continue;
    if (auto* attention = std::get_if<Attention>(&node.op)) attention->int8_products = true;
    if (auto* cell = std::get_if<Recurrent>(&node.op)) {
      ValueId& id = node.inputs[Recurrent::kWeights];
      const Tensor weights = round_weights(*graph.constant(id), {.format = NumberFormat::int8()});
      cell->int8_products = weights.type().encoding.is_int8();
      id = graph.add_value({.type = weights.type(), .constant = weights});
    }
  }
}

}  // namespace omf
