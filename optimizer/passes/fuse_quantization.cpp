// The quantizer and QDQ models both say where values are rounded with pairs of Converts around float operators. This
// pass keeps those roundings and makes the operators work on the bytes themselves.

#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"
#include "optimizer/storage.h"

namespace omf::passes {
namespace {

constexpr int kDeepestHoist = 16;  // How many operators a rounding may move in front of, which bounds the recursion.

/// The quantized tensor that `id` is merely the float form of, or else `id` itself.
ValueId before_dequantize(const Rewriter& rw, ValueId id) {
  const Node* convert = rw.producer_of<Convert>(id);
  return convert != nullptr && !rw.type(id).is_quantized() ? convert->inputs[0] : id;
}

/// A dynamic layer finds its own scales, and has floats on both sides.
QuantRule rule_of(const Rewriter& rw, const Node& node) {
  const bool is_dynamic = node.is_layer() && Layer::is_dynamic(rw.graph().operands(node.inputs));
  return is_dynamic ? QuantRule::kNever : quant_rule(node.op);
}

/// `id` in an encoding, written that way by its producer where nobody else needs the floats.
ValueId encoded(Rewriter& rw, ValueId id, const Encoding& encoding, int depth) {
  id = before_dequantize(rw, id);
  if (rw.type(id).encoding == encoding) return id;
  const Node* producer = rw.type(id).is_quantized() ? nullptr : rw.sole_producer(id);
  const QuantRule rule = producer == nullptr ? QuantRule::kNever : rule_of(rw, *producer);
  if (rule == QuantRule::kNever || depth == kDeepestHoist) return rw.add(Convert{}, {id}, encoding);
  std::vector<ValueId> inputs = producer->inputs;
  if (rule == QuantRule::kMoves) inputs[0] = encoded(rw, inputs[0], encoding, depth + 1);
  rw.attribute_to(*producer);
  return rw.add(producer->op, inputs, encoding);
}

std::vector<ValueId> layer_inputs(const Rewriter& rw, const Node& node, bool stays_float) {
  std::vector<ValueId> inputs = node.inputs;
  const ValueId input = before_dequantize(rw, inputs[Layer::kInput]);
  const Tensor* weights = rw.graph().constant(inputs[Layer::kWeights]);
  const Tensor* bias = rw.graph().constant(inputs[Layer::kBias]);
  const bool has_integer_operands = rw.type(input).is_quantized() && weights->type().encoding.is_int8();
  if (!stays_float && has_integer_operands && sums_fit_int32(*weights, *bias, rw.type(input).encoding.scale())) {
    inputs[Layer::kInput] = input;
  }
  if (node.input(Layer::kResidual) != kAbsent)
    inputs[Layer::kResidual] = before_dequantize(rw, inputs[Layer::kResidual]);
  return inputs;
}

ValueId absorb_roundings(Rewriter& rw, const Node& node, bool stays_float) {
  const Encoding& encoding = rw.type(node.output()).encoding;
  const QuantRule rule = rule_of(rw, node);
  if (node.as<Convert>() != nullptr) return encoding.plain() ? kAbsent : encoded(rw, node.inputs[0], encoding, 0);
  if (rule == QuantRule::kNever) return kAbsent;
  std::vector<ValueId> inputs = node.inputs;
  if (rule == QuantRule::kLayer) {
    inputs = layer_inputs(rw, node, stays_float);
  } else {
    for (ValueId& id : inputs) id = before_dequantize(rw, id);
  }
  if (inputs == node.inputs) return kAbsent;
  const ValueId result = rw.rebuild(node, node.op, inputs);
  return rule == QuantRule::kMoves ? rw.add(Convert{}, {result}) : result;
}

}  // namespace

bool fuse_quantization(Graph& graph) {
  return fuse_quantization_except(graph, [](const Node&) { return false; });
}

bool fuse_quantization_except(Graph& graph, const std::function<bool(const Node&)>& stays_float) {
  return rewrite(graph, [&](Rewriter& rw, const Node& node) {
    return absorb_roundings(rw, node, node.is_layer() && stays_float(node));
  });
}

}  // namespace omf::passes
