#include <map>

#include "quantizer/quantize.h"

namespace omf {
namespace {

/// Where the target wants one weight scale at one shape and allows one per channel at the other, the weights cannot be
/// shared. They are then rounded again.
void adapt_weights(const Graph& graph, const Node& node, const Soc& soc, LayerPlan& layer) {
  const Tensor& weights = *graph.constant(node.inputs[Layer::kWeights]);
  const bool needs_one_scale = layer.is_integer() && soc.needs_per_tensor_weights(node);
  const bool has_too_many_scales = needs_one_scale && !layer.per_tensor_weights;
  // As a pointwise convolution, a fully connected layer has the same weights with two more axes of length 1.
  const bool are_the_same_weights =
      layer.weights && layer.weights.elements() == weights.elements() && layer.weights.shape()[0] == weights.shape()[0];
  if (are_the_same_weights && !has_too_many_scales) {
    layer.weights = layer.weights.reshaped(weights.shape());
    return;
  }
  layer.per_tensor_weights = needs_one_scale;
  layer.weights = {};
  layer.bias_correction.clear();
}

}  // namespace

QuantPlan plan_for_shape(QuantPlan plan, const Graph& calibrated, const Graph& graph, const Soc& soc) {
  const std::vector<std::string> calibrated_names = tensor_names(calibrated);
  std::map<std::string, std::string> calibrated_inputs;
  for (const Node& node : calibrated.nodes) {
    if (node.is_layer()) calibrated_inputs[node.name] = calibrated_names[node.inputs[Layer::kInput]];
  }

  const std::vector<std::string> names = tensor_names(graph);
  for (const Node& node : graph.nodes) {
    if (!node.is_layer() || !plan.layers.contains(node.name)) continue;
    LayerPlan& layer = plan.layers.at(node.name);
    if (layer.is_integer()) {
      const std::string& input = names[node.inputs[Layer::kInput]];
      if (!plan.tensors.contains(input)) {
        // It is a reshaped form that only this shape has.
        TensorPlan same_values = plan.tensors.at(calibrated_inputs.at(node.name));
        same_values.quantized_by_producer = false;
        plan.tensors[input] = std::move(same_values);
      }
      if (const auto reason = target_float_reason(graph, node, soc)) layer = LayerPlan::in_float(*reason);
    }
    adapt_weights(graph, node, soc, layer);
  }
  return plan;
}

}  // namespace omf
