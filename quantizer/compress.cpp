#include "quantizer/compress.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>

#include "format/packed_operands.h"
#include "optimizer/bodies.h"
#include "optimizer/placement.h"
#include "quantizer/packing/group_rounding.h"
#include "quantizer/weights.h"

namespace omf {
namespace {

/// Gives the position of the operand of a node that is to be compressed, if it has one.
using OperandChoice = std::function<std::optional<size_t>(const Node&)>;

void compress_operands(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float,
                       const OperandChoice& choose) {
  std::map<ValueId, ValueId> compressed;  // So that shared constants stay shared.
  for (Node& node : graph.nodes) {
    const std::optional<size_t> operand = choose(node);
    if (!operand) continue;
    ValueId& id = node.inputs[*operand];
    const auto matches = [&](const std::string& pattern) { return matches_node(pattern, node); };
    if (!graph.type(id).encoding.plain() || std::ranges::any_of(keep_float, matches)) continue;
    if (!compressed.contains(id)) {
      const Tensor& weights = *graph.constant(id);
      const bool packs = format.is_integer() && packable_operand(node.op) == operand && is_worth_packing(weights);
      const Tensor rounded =
          packs ? GroupedLevels(weights, PackedFormat::int8()).packed() : round_weights(weights, {.format = format});
      compressed[id] = graph.add_value({.type = rounded.type(), .constant = rounded});
    }
    id = compressed[id];
  }
  graph.remove_dead_nodes();
}

}  // namespace

bool reads_rows_of_large_table(const Graph& graph, const Node& node) {
  // A smaller table saves little, and is more likely to hold exact numbers, such as anchors, than learnt ones.
  constexpr int64_t kFewestElements = 1 << 14;
  // Each row has a scale of its own, which must not take back what its values save.
  constexpr int64_t kShortestRow = 16;
  const auto* gather = node.as<Gather>();
  if (gather == nullptr || gather->axis != 0) return false;
  const Tensor* table = graph.constant(node.inputs[0]);
  return table != nullptr && table->type().is_real() && table->elements() >= kFewestElements &&
         product(table->shape(), 1) >= kShortestRow;
}

void compress_layers(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float) {
  compress_operands(graph, format, keep_float, [](const Node& node) -> std::optional<size_t> {
    // The weights are the first of the constants that a kernel packs.
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (node.role(operand) == OperandRole::kPackedConstant) return operand;
    }
    return std::nullopt;
  });
}

void compress_tables(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float) {
  compress_operands(graph, format, keep_float, [&](const Node& node) -> std::optional<size_t> {
    if (reads_rows_of_large_table(graph, node)) return 0;
    return std::nullopt;
  });
}

void compress_bodies(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float) {
  change_bodies(graph, [&](const Node& owner, Graph& body) {
    if (std::ranges::any_of(keep_float, [&](const std::string& pattern) { return matches_node(pattern, owner); }))
      return;
    compress_layers(body, format, keep_float);
    compress_tables(body, format, keep_float);
    compress_bodies(body, format, keep_float);
  });
}

}  // namespace omf
