#pragma once

#include <deque>
#include <string>
#include <vector>

#include "format/program.h"

namespace omf {

/// An index into Graph::values. Rewrites only ever add values, so an id means the same in a graph and its descendants.
using ValueId = TensorId;

struct Value {
  TensorType type;
  Tensor constant;  ///< Set for constants.
  /// A constant whose readers are not folded, because what they make of it follows a ranged dimension.
  bool is_pinned = false;
};

/// A node of the source model.
struct Origin {
  std::string name, op_type;
  bool operator==(const Origin&) const = default;
};

struct Node {
  Op op;
  std::vector<ValueId> inputs, outputs;
  /// The source model's name for it, made unique by optimize(). A fused node keeps that of its first part.
  std::string name;
  std::vector<Origin> origins;  ///< Every source node that it does the work of.
  Placement placement;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  bool is(BinaryKind kind) const {
    return as<Binary>() != nullptr && as<Binary>()->kind == kind && as<Binary>()->activation.is_identity();
  }
  bool is(UnaryKind kind) const { return as<Unary>() != nullptr && as<Unary>()->function.kind == kind; }
  bool is_layer() const { return as_layer(op) != nullptr; }
  /// That of a layer or a Binary. For others, the identity.
  Activation fused_activation() const {
    if (const Layer* layer = as_layer(op)) return layer->activation;
    if (const auto* binary = as<Binary>()) return binary->activation;
    return {};
  }
  OperandRole role(size_t operand) const { return operand_role(op, operand); }
  PrecisionNeed precision_need(size_t operand) const { return omf::precision_need(op, operand); }
  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  ValueId output() const { return outputs.front(); }
};

/// Where an operator may have INT8 on one side and float on the other. Our own kernels may anywhere.
enum class MixedFormats : uint8_t { kAnywhere, kOnCpuOnly, kNowhere };

/// The typed IR: static shapes, one definition per value, nodes in an order in which they can run. Deques keep
/// references valid while a rewrite appends. Copies are cheap, as they share their constants.
struct Graph {
  std::deque<Value> values;
  std::deque<Node> nodes;
  std::vector<Port> inputs, outputs;
  std::vector<State> states;
  /// The nodes that a Builder has turned into constants, in order. remove_dead_nodes() forgets them.
  std::vector<Node> folded_nodes;
  /// What quantization has to respect. split_for_integer_kernels() sets it.
  MixedFormats mixed_formats = MixedFormats::kAnywhere;

  const TensorType& type(ValueId id) const { return values[id].type; }
  const Shape& shape(ValueId id) const { return values[id].type.shape; }
  /// Null unless the value is present and constant.
  const Tensor* constant(ValueId id) const {
    return id != kAbsent && values[id].constant ? &values[id].constant : nullptr;
  }
  Operands operands(const std::vector<ValueId>& ids) const;
  ValueId add_value(Value value);

  LayerGeometry geometry(const Node& layer) const { return layer_geometry(layer.op, operands(layer.inputs)); }
  int64_t multiply_accumulates(const Node& node) const {
    return omf::multiply_accumulates(node.op, operands(node.inputs));
  }
  ValueRule value_rule(const Node& node) const { return omf::value_rule(node.op, operands(node.inputs)); }
  SourceAxis source_axis(const Node& node, size_t operand, int64_t result_axis) const {
    return omf::source_axis(node.op, operands(node.inputs), operand, result_axis);
  }
  /// Whether the node is a layer that runs on the integer kernels.
  bool is_integer_layer(const Node& node) const { return node.is_layer() && type(node.inputs[0]).is_quantized(); }
  /// Whether the node's data and its result have to be either all INT8 or all float.
  bool needs_one_format(const Node& node) const {
    return mixed_formats == MixedFormats::kNowhere ||
           (mixed_formats == MixedFormats::kOnCpuOnly && node.placement.on_npu());
  }
  /// Per value, how many operands, outputs and states refer to it.
  std::vector<int> use_counts() const;
  /// The types of the inputs, in order.
  Types input_types() const;

  /// Drops the nodes, and frees the constants, that no output or state depends on.
  void remove_dead_nodes();
  /// Throws unless every value is defined once before its use, with the type that its operator gives.
  void verify() const;
};

/// Some of a graph's nodes as a graph of their own, with the same value ids. Its inputs are what they read from others.
Graph extract(const Graph& graph, const std::vector<const Node*>& nodes, const std::vector<ValueId>& outputs);

/// Per value, a name that rewrites keep: that of the input, or of the node that computes it. Constants have none.
std::vector<std::string> tensor_names(const Graph& graph);

}  // namespace omf
