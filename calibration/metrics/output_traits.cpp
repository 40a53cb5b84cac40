#include "calibration/metrics/output_traits.h"

#include "calibration/metrics/metrics.h"

namespace omf {
namespace {

/// Whether the result holds only values of the first operand, or blends of them.
bool keeps_values(const Graph& graph, const Node& node) {
  const bool casts_floats = node.as<Cast>() != nullptr && holds_floats(graph.type(node.inputs[0]));
  const Reduce* reduce = node.as<Reduce>();
  const bool averages_or_picks =
      reduce != nullptr && reduce->kind != ReduceKind::kSum && reduce->kind != ReduceKind::kProd;
  return quant_rule(node.op) == QuantRule::kMoves || casts_floats || averages_or_picks ||
         node.as<Convert>() != nullptr || node.as<Resize>() != nullptr;
}

bool gives_probabilities(const Node& node) {
  const Softmax* softmax = node.as<Softmax>();
  return (softmax != nullptr && !softmax->logarithm) || node.is(UnaryKind::kSigmoid) ||
         node.fused_activation().kind == UnaryKind::kSigmoid;
}

OutputTrait trait_of(const Graph& graph, const std::vector<const Node*>& producers, ValueId output) {
  const bool has_8_bits = graph.type(output).dtype == DType::kUint8 || graph.type(output).dtype == DType::kInt8;
  for (const Node* node = producers[output]; node != nullptr; node = producers[node->inputs[0]]) {
    if (gives_probabilities(*node)) return OutputTrait::kProbability;
    if (has_8_bits && node->as<Reinterpret>() != nullptr) return OutputTrait::kQuantity;
    if (!keeps_values(graph, *node)) break;
    if (holds_floats(graph.type(output)) || !holds_floats(graph.type(node->inputs[0]))) continue;
    return has_8_bits ? OutputTrait::kQuantity : OutputTrait::kPlain;
  }
  return OutputTrait::kPlain;
}

}  // namespace

std::vector<OutputTrait> output_traits(const Graph& graph) {
  std::vector<const Node*> producers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) producers[id] = &node;
  }
  std::vector<OutputTrait> traits;
  traits.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) traits.push_back(trait_of(graph, producers, port.tensor));
  return traits;
}

}  // namespace omf
