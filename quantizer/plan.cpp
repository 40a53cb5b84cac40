#include "quantizer/plan.h"

#include "calibration/statistics/range_rules.h"
#include "quantizer/weights.h"

namespace omf {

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

bool QuantPlan::keeps_in_float(const Node& node) const {
  const auto found = layers.find(node.name);
  return found != layers.end() && !found->second.is_integer();
}

void round_remaining_weights(const Graph& graph, QuantPlan& plan) {
  const std::vector<std::string> names = tensor_names(graph);
  for (const Node& node : graph.nodes) {
    if (!node.is_layer() || !plan.layers.contains(node.name)) continue;
    LayerPlan& layer = plan.layers.at(node.name);
    if (layer.weights) continue;
    const Tensor& weights = *graph.constant(node.inputs[Layer::kWeights]);
    layer.weights = round_weights(weights, weight_scheme(graph, node, layer, plan.input_step(node, names)));
  }
}

double float_share(const Graph& graph, const QuantPlan& plan) {
  double total = 0;
  double in_float = 0;
  for (const Node& node : graph.nodes) {
    const auto products = static_cast<double>(graph.multiply_accumulates(node));
    total += products;
    if (!node.is_layer() || plan.keeps_in_float(node)) in_float += products;
  }
  return total > 0 ? in_float / total : 0;
}

}  // namespace omf
