// op(transpose(x)) becomes transpose(op'(x)) wherever the operator can follow its axes. The next node then meets a
// transpose in its turn, so one walk carries each as far as it can go, usually to the inverse that cancels it.

#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

std::optional<AxisRange> follow(const AxisRange& axes, const Shape& order) {
  const auto first = order.begin() + axes.first;
  const auto [low, high] = std::minmax_element(first, first + axes.count);
  if (*high - *low + 1 != axes.count) return std::nullopt;
  return AxisRange{*low, axes.count};
}

/// Gives the operator that does to a tensor what the visited one does to its transpose by `order`.
struct FollowAxes {
  const Shape& order;
  const Node& node;
  const Graph& graph;
  using Result = std::optional<Op>;

  template <class T>
  Result operator()(T op) const {
    if constexpr (std::is_same_v<T, Unary> || std::is_same_v<T, Binary> || std::is_same_v<T, Where> ||
                  std::is_same_v<T, Cast> || std::is_same_v<T, Convert>) {
      return op;
    } else if constexpr (std::is_same_v<T, Concat> || std::is_same_v<T, Softmax> || std::is_same_v<T, Resize> ||
                         std::is_same_v<T, CumSum> || std::is_same_v<T, Gather>) {
      if (std::is_same_v<T, Gather> && graph.type(node.inputs[1]).rank() != 1) return std::nullopt;
      op.axis = order[op.axis];
      return op;
    } else if constexpr (std::is_same_v<T, Reduce> || std::is_same_v<T, Normalize>) {
      const auto axes = follow(op.axes, order);
      if (!axes || node.inputs.size() > 1) return std::nullopt;
      op.axes = *axes;
      return op;
    } else {
      return std::nullopt;
    }
  }
  Result operator()(const Slice& op) const { return Slice{undo(op.starts), undo(op.steps), undo(op.shape)}; }
  Result operator()(const Pad& op) const { return Pad{undo(op.before), undo(op.after)}; }

  Shape undo(const Shape& per_axis) const { return permuted(per_axis, inverse(order)); }
};

/// How many leading operands are laid out like the result.
size_t aligned_operands(const Node& node) {
  const bool all = node.as<Binary>() != nullptr || node.as<Where>() != nullptr || node.as<Concat>() != nullptr;
  return all ? node.inputs.size() : 1;
}

/// The order of the largest transposed operand, unless following it means transposing more than it saves.
const Shape* leading_order(const Rewriter& rw, const Node& node) {
  const Shape* order = nullptr;
  int64_t largest = -1;
  int64_t balance = 0;
  for (size_t index = 0; index < aligned_operands(node); ++index) {
    const ValueId id = node.inputs[index];
    const int64_t elements = rw.type(id).elements();
    const Node* transpose = rw.rank(id) == rw.rank(node.output()) ? rw.producer_of<Transpose>(id) : nullptr;
    if (rw.graph().constant(id) == nullptr) balance += transpose != nullptr ? elements : -elements;
    if (transpose != nullptr && elements > largest) {
      order = &transpose->as<Transpose>()->order;
      largest = elements;
    }
  }
  return balance >= 0 ? order : nullptr;
}

ValueId sink_through(Rewriter& rw, const Node& node) {
  const Shape* order = leading_order(rw, node);
  const auto op = order == nullptr ? std::nullopt : std::visit(FollowAxes{*order, node, rw.graph()}, node.op);
  if (!op) return kAbsent;
  std::vector<ValueId> inputs = node.inputs;
  for (size_t index = 0; index < aligned_operands(node); ++index) {
    Shape shape = rw.shape(inputs[index]);
    if (shape.empty()) continue;
    shape.insert(shape.begin(), order->size() - shape.size(), 1);
    inputs[index] = rw.transpose(rw.reshape(inputs[index], shape), inverse(*order));
  }
  return rw.transpose(rw.rebuild(node, *op, inputs), *order);
}

/// A reshape splits and merges runs of axes. It can go first if each run is also a run before the transpose.
ValueId sink_through_reshape(Rewriter& rw, const Node& node, const Node& transpose) {
  const Shape& base = rw.shape(transpose.inputs[0]);
  const Shape& result = rw.shape(node.output());
  if (product(result) == 0) return kAbsent;
  Shape order = transpose.as<Transpose>()->order;
  std::erase_if(order, [&](int64_t axis) { return base[axis] == 1; });

  // Per result axis, the first axis of its run before the transpose. Unit axes stay behind their predecessor.
  Shape place(result.size(), -1);
  size_t next = 0;
  int64_t run = -1;
  int64_t taken = 1;
  int64_t covered = 1;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const bool starts_run = taken == covered;
    covered *= result[axis];
    for (bool first = starts_run; taken < covered; first = false) {
      if (!first && (order[next] < order[next - 1] || product(base, order[next - 1] + 1, order[next]) != 1))
        return kAbsent;
      if (first) run = order[next];
      taken *= base[order[next++]];
    }
    place[axis] = run;
  }
  Shape sorted = iota(std::ssize(result));
  std::ranges::stable_sort(sorted, {}, [&](int64_t axis) { return place[axis]; });
  // Keep the channels last, where layers can absorb what follows.
  std::stable_partition(sorted.begin(), sorted.end(),
                        [&](int64_t axis) { return place[axis] != std::ssize(base) - 1 || result[axis] == 1; });
  return rw.transpose(rw.reshape(transpose.inputs[0], permuted(result, sorted)), inverse(sorted));
}

/// Lets an activation or a per-channel constant reach the layer in front of a reshape.
ValueId hoist_above_reshape(Rewriter& rw, const Node& node) {
  std::vector<ValueId> inputs = node.inputs;
  const Node* reshape = rw.producer_of<Reshape>(inputs[0]);
  if (reshape == nullptr || rw.shape(inputs[0]) != rw.shape(node.output())) return kAbsent;
  inputs[0] = reshape->inputs[0];
  if (node.as<Binary>() != nullptr && rw.graph().constant(inputs[1]) != nullptr) {
    const TensorType& operand = rw.type(inputs[1]);
    const int64_t count = operand.elements();
    if (count != 1 && (count != operand.channels() || count != rw.type(inputs[0]).channels())) return kAbsent;
    inputs[1] = rw.reshape(inputs[1], count == 1 ? Shape{} : Shape{count});
  } else if (node.as<Unary>() == nullptr) {
    return kAbsent;
  }
  return rw.reshape(rw.rebuild(node, node.op, inputs), rw.shape(node.output()));
}

ValueId sink(Rewriter& rw, const Node& node) {
  const Node* transpose = rw.producer_of<Transpose>(node.inputs[0]);
  if (node.as<Transpose>() != nullptr && transpose != nullptr)
    return rw.transpose(node.inputs[0], node.as<Transpose>()->order);
  if (node.as<Reshape>() != nullptr && transpose != nullptr) return sink_through_reshape(rw, node, *transpose);
  const ValueId sunk = sink_through(rw, node);
  return sunk != kAbsent ? sunk : hoist_above_reshape(rw, node);
}

}  // namespace

bool sink_transposes(Graph& graph) { return rewrite(graph, sink); }

}  // namespace omf::passes
