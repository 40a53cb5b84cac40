#pragma once

#include <optional>

#include "optimizer/graph.h"

namespace omf {

/// Appends nodes to a graph, and infers their types. A node whose inputs are all constant is computed on the spot and
/// becomes a constant itself (constant folding). That cannot wait for a later pass: a model often computes a shape from
/// constants, and the next node cannot be typed without it.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  const Graph& graph() const { return graph_; }
  const TensorType& type(ValueId id) const { return graph_.type(id); }
  const Shape& shape(ValueId id) const { return graph_.shape(id); }
  int64_t rank(ValueId id) const { return type(id).rank(); }
  /// The node that computes a value, or null for inputs and constants.
  const Node* producer(ValueId id) const;
  /// The same, if its operator is a T.
  template <class T>
  const Node* producer_of(ValueId id) const {
    const Node* node = producer(id);
    return node != nullptr && node->as<T>() != nullptr ? node : nullptr;
  }
  /// The position of a value's producer among the nodes, or -1.
  int64_t position(ValueId id) const { return id >= 0 && id < std::ssize(positions_) ? positions_[id] : -1; }
  /// The value of a float constant with one element.
  std::optional<float> scalar_value(ValueId id) const;

  /// Sets the name, origins and placement of the nodes that follow to those of `node`.
  void attribute_to(const Node& node) {
    label_ = {.name = node.name, .origins = node.origins, .placement = node.placement};
  }

  ValueId input(const std::string& name, const TensorType& type);
  ValueId constant(const Tensor& tensor) { return graph_.add_value({tensor.type(), tensor}); }
  ValueId floats(const std::vector<float>& values) { return constant(Tensor::of_floats({std::ssize(values)}, values)); }
  ValueId ints(const Shape& values) { return constant(Tensor::of_ints({std::ssize(values)}, values)); }
  ValueId scalar(float value, DType dtype = DType::kFloat32);

  /// `encoding`, unless plain, is that of the first result.
  std::vector<ValueId> add_all(const Op& op, std::vector<ValueId> inputs, const Encoding& encoding = {});
  ValueId add(const Op& op, std::vector<ValueId> inputs, const Encoding& encoding = {}) {
    return add_all(op, std::move(inputs), encoding).front();
  }

  ValueId unary(UnaryKind kind, ValueId x, float alpha = 0, float beta = 0) {
    return add(Unary{{kind, alpha, beta}}, {x});
  }
  ValueId binary(BinaryKind kind, ValueId a, ValueId b) { return add(Binary{kind}, {a, b}); }

  // These add nothing where they would do nothing, and merge with a producer of their own kind.
  ValueId cast(ValueId x, DType dtype);
  ValueId reshape(ValueId x, Shape shape);
  ValueId transpose(ValueId x, Shape order);
  ValueId broadcast(ValueId x, Shape shape);
  ValueId slice(ValueId x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
  ValueId concat(std::vector<ValueId> parts, int64_t axis);

 protected:
  void append(Node node);

  Graph& graph_;
  Node label_;  ///< What attribute_to() has set.

 private:
  bool worth_folding(const Node& node, const Types& results);

  std::vector<int64_t> positions_;
  int64_t folded_growth_ = 0;
};

/// 0, 1, ..., count - 1.
Shape iota(int64_t count);

}  // namespace omf
