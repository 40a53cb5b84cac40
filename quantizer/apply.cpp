#include <map>

#include "calibration/statistics/range_rules.h"
#include "optimizer/integer_kernels.h"
#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"
#include "quantizer/per_token.h"
#include "quantizer/plan.h"
#include "quantizer/weights.h"

namespace omf {
namespace {

/// A rewrite rule that gives layers their quantized weights, and marks each place where an activation is rounded with a
/// pair of Converts: to 8 bits and back. A QDQ model looks the same, so one pass, fuse_quantization, does the rest.
class MarkRoundings {
 public:
  MarkRoundings(const Graph& graph, const QuantPlan& plan) : plan_(plan), names_(tensor_names(graph)) {
    for (const Port& port : graph.inputs) {
      const TensorPlan* tensor = plan_of(port.tensor);
      if (tensor != nullptr && tensor->quantized_by_producer) rounded_inputs_[port.tensor] = kAbsent;
    }
  }

  ValueId operator()(Rewriter& rw, const Node& original) {
    Node node = original;
    for (ValueId& id : node.inputs) id = rounded_if_model_input(rw, id);
    if (node.is_layer() && plan_.layers.contains(node.name)) {
      const bool is_integer = !plan_.keeps_in_float(node) && !plan_.lacks_integer_result(rw.graph(), node);
      quantize_layer(rw, node, plan_.layers.at(node.name), plan_of(original.inputs[Layer::kInput]), is_integer);
    }

    const TensorPlan* result = plan_of(node.output());
    const bool has_one_float_result = node.outputs.size() == 1 && rw.type(node.output()).encoding.plain();
    const bool rounds_result = result != nullptr && result->quantized_by_producer && has_one_float_result;
    const bool has_new_inputs = node.inputs != original.inputs;
    if (!has_new_inputs && !rounds_result) return kAbsent;

    ValueId value = has_new_inputs ? rw.rebuild(node, node.op, node.inputs) : rw.keep(node);
    if (rounds_result) value = rounded(rw, value, *result);
    // Later nodes read the new value, and look up its plan by the old name.
    names_.resize(rw.graph().values.size());
    names_[value] = names_[node.output()];
    return value;
  }

 private:
  const TensorPlan* plan_of(ValueId id) const {
    const bool has_name = id != kAbsent && id < std::ssize(names_);
    return has_name ? plan_.find_tensor(names_[id]) : nullptr;
  }

  static ValueId rounded(Rewriter& rw, ValueId id, const TensorPlan& tensor) {
    const ValueId quantized = rw.add(Convert{}, {id}, encoding_for(tensor.range));
    return rw.add(Convert{}, {quantized});
  }

  /// A model input has no producer to round it, so its first reader does that for all of them.
  ValueId rounded_if_model_input(Rewriter& rw, ValueId id) {
    const auto input = rounded_inputs_.find(id);
    if (input == rounded_inputs_.end()) return id;
    if (input->second == kAbsent) input->second = rounded(rw, id, *plan_of(id));
    return input->second;
  }

  /// A partly quantized model has scales of its own, and a second rounding would only add noise.
  static bool is_rounded_by_model(const Rewriter& rw, ValueId id) {
    const Node* convert = rw.producer_of<Convert>(id);
    return convert != nullptr && rw.type(convert->inputs[0]).is_quantized();
  }

  static void quantize_layer(Rewriter& rw, Node& node, const LayerPlan& layer, const TensorPlan* input,
                             bool may_be_integer) {
    const Tensor& weights = *rw.graph().constant(node.inputs[Layer::kWeights]);
    const Tensor& bias = *rw.graph().constant(node.inputs[Layer::kBias]);
    const bool is_integer = may_be_integer && input != nullptr;
    if (is_integer && !input->quantized_by_producer && !is_rounded_by_model(rw, node.inputs[Layer::kInput])) {
      node.inputs[Layer::kInput] = rounded(rw, node.inputs[Layer::kInput], *input);
    }
    if (layer.per_token) {
      make_layer_dynamic(rw, node, layer);
    } else if (layer.weights) {
      ensure(layer.weights.shape() == weights.shape(), "the plan is for another input shape");
      node.inputs[Layer::kWeights] = rw.constant(layer.weights);
    } else if (layer.precision.weights != NumberFormat::fp32()) {
      const float input_step = is_integer ? step_for(input->range) : 0;
      node.inputs[Layer::kWeights] =
          rw.constant(round_weights(weights, weight_scheme(rw.graph(), node, layer, input_step)));
    }
    if (std::ssize(layer.bias_correction) == bias.elements()) {
      node.inputs[Layer::kBias] =
          rw.binary(BinaryKind::kAdd, node.inputs[Layer::kBias], rw.floats(layer.bias_correction));
    }
  }

  const QuantPlan& plan_;
  std::vector<std::string> names_;
  /// The model inputs that are rounded for all their readers, each with its rounded form once that exists.
  std::map<ValueId, ValueId> rounded_inputs_;
};

}  // namespace

Graph apply_plan(Graph graph, const QuantPlan& plan) {
  apply_int8_products(graph, plan);
  rewrite(graph, MarkRoundings(graph, plan));
  // A float layer with INT8 weights would be put on the integer kernels if its input happened to be quantized.
  passes::fuse_quantization_except(
      graph, [&](const Node& node) { return plan.keeps_in_float(node) || plan.lacks_integer_result(graph, node); });
  tidy_for_integer_kernels(graph);
  passes::merge_duplicates(graph);
  return graph;
}

}  // namespace omf
