#include "calibration/runner.h"
#include "calibration/statistics/range_rules.h"
#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"
#include "quantizer/plan.h"
#include "quantizer/weights.h"

namespace omf {
namespace {

/// Says where values are rounded, with pairs of Converts, and swaps the weights. fuse_quantization does the rest.
class PlanRule {
 public:
  PlanRule(const Graph& graph, const QuantPlan& plan) : plan_(plan), names_(tensor_names(graph)) {
    for (const Port& port : graph.inputs) inputs_[port.tensor] = kAbsent;
  }

  ValueId operator()(Rewriter& rw, const Node& original) {
    Node node = original;
    for (ValueId& id : node.inputs) id = stored_input(rw, id);
    const auto layer = node.is_layer() ? plan_.layers.find(node.name) : plan_.layers.end();
    if (layer != plan_.layers.end()) quantize_layer(rw, node, layer->second, find(original.inputs[Layer::kInput]));
    const TensorPlan* result = find(node.output());
    const bool stores =
        result != nullptr && result->stored && node.outputs.size() == 1 && rw.type(node.output()).encoding.plain();
    if (node.inputs == original.inputs && !stores) return kAbsent;
    ValueId value = node.inputs == original.inputs ? rw.keep(node) : rw.rebuild(node, node.op, node.inputs);
    if (stores) value = rounded(rw, value, *result);
    names_.resize(rw.graph().values.size());
    names_[value] = names_[node.output()];
    return value;
  }

 private:
  const TensorPlan* find(ValueId id) const {
    const auto found = id >= 0 && id < std::ssize(names_) ? plan_.tensors.find(names_[id]) : plan_.tensors.end();
    return found == plan_.tensors.end() ? nullptr : &found->second;
  }

  static ValueId rounded(Rewriter& rw, ValueId id, const TensorPlan& tensor) {
    return rw.add(Convert{}, {rw.add(Convert{}, {id}, encoding_for(tensor.range))});
  }

  /// A model input has no producer to round it, so its first reader does.
  ValueId stored_input(Rewriter& rw, ValueId id) {
    const auto input = inputs_.find(id);
    if (input == inputs_.end() || find(id) == nullptr || !find(id)->stored) return id;
    if (input->second == kAbsent) input->second = rounded(rw, id, *find(id));
    return input->second;
  }

  static void quantize_layer(Rewriter& rw, Node& node, const LayerPlan& layer, const TensorPlan* input) {
    const Tensor& weights = *rw.graph().constant(node.inputs[Layer::kWeights]);
    const Tensor& bias = *rw.graph().constant(node.inputs[Layer::kBias]);
    const bool integer = layer.int8 && input != nullptr;
    if (integer && !input->stored) node.inputs[Layer::kInput] = rounded(rw, node.inputs[Layer::kInput], *input);
    if (layer.weights) {
      require(layer.weights.shape() == weights.shape(), "its weights differ between input shapes");
      node.inputs[Layer::kWeights] = rw.constant(layer.weights);
    } else if (layer.weight_bits < kFloatBits) {
      const float input_scale = integer ? encoding_for(input->range).scale() : 0;
      node.inputs[Layer::kWeights] =
          rw.constant(round_weights(weights, bias, input_scale, layer.weight_bits, layer.per_tensor));
    }
    if (std::ssize(layer.bias_correction) == bias.elements()) {
      node.inputs[Layer::kBias] =
          rw.binary(BinaryKind::kAdd, node.inputs[Layer::kBias], rw.floats(layer.bias_correction));
    }
  }

  const QuantPlan& plan_;
  std::vector<std::string> names_;
  std::map<ValueId, ValueId> inputs_;
};

/// A float layer that reads a stored tensor would otherwise be put on the integer kernels, if its weights are INT8.
bool stays_float(const QuantPlan& plan, const Node& node) {
  const auto layer = plan.layers.find(node.name);
  return layer != plan.layers.end() && !layer->second.int8;
}

}  // namespace

Graph apply_plan(Graph graph, const QuantPlan& plan) {
  rewrite(graph, PlanRule(graph, plan));
  passes::fuse_quantization_except(graph, [&](const Node& node) { return stays_float(plan, node); });
  passes::merge_duplicates(graph);
  return graph;
}

double float_share(const Graph& graph, const QuantPlan& plan) {
  double total = 0;
  double in_float = 0;
  for (const Node& node : graph.nodes) {
    const auto macs = static_cast<double>(graph.multiply_accumulates(node));
    total += macs;
    if (!node.is_layer() || stays_float(plan, node)) in_float += macs;
  }
  return total > 0 ? in_float / total : 0;
}

}  // namespace omf
