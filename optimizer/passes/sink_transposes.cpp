// op(transpose(x)) becomes transpose(op'(x)) wherever the operator can follow its axes. The next node then meets a
// transpose in its turn, so one walk carries each as far as it can go, usually to the inverse that cancels it.

#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

/// The order of the largest transposed operand, unless following it means transposing more than it saves.
const Shape* leading_order(const Rewriter& rw, const Node& node) {
  const Shape* order = nullptr;
  int64_t largest = -1;
  int64_t elements_saved = 0;
  for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
    const ValueId id = node.inputs[operand];
    if (id == kAbsent || node.role(operand) != OperandRole::kData) continue;
    const Node* transpose = rw.rank(id) == rw.rank(node.output()) ? rw.producer_of<Transpose>(id) : nullptr;
    const int64_t elements = rw.type(id).elements();
    const bool is_free_to_transpose = rw.graph().constant(id) != nullptr;
    if (!is_free_to_transpose) elements_saved += transpose != nullptr ? elements : -elements;
    if (transpose != nullptr && elements > largest) {
      order = &transpose->as<Transpose>()->order;
      largest = elements;
    }
  }
  return elements_saved >= 0 ? order : nullptr;
}

ValueId sink_through(Rewriter& rw, const Node& node) {
  const Shape* order = leading_order(rw, node);
  if (order == nullptr) return kAbsent;
  const std::optional<Op> op = before_transpose(node.op, rw.graph().operands(node.inputs), *order);
  if (!op) return kAbsent;

  std::vector<ValueId> inputs = node.inputs;
  for (size_t operand = 0; operand < inputs.size(); ++operand) {
    if (inputs[operand] == kAbsent || node.role(operand) != OperandRole::kData) continue;
    Shape full_rank = rw.shape(inputs[operand]);
    if (full_rank.empty()) continue;  // A scalar has no layout.
    full_rank.insert(full_rank.begin(), order->size() - full_rank.size(), 1);
    inputs[operand] = rw.transpose(rw.reshape(inputs[operand], full_rank), inverse(*order));
  }
  return rw.transpose(rw.rebuild(node, *op, inputs), *order);
}

/// A reshape turns runs of adjacent axes into other runs with as many elements: [1, C, H, W] to [1, C, H * W] has the
/// runs C and H * W. For reshape(transpose(x)), this gives per axis of the result the axis of x at which its run
/// starts. An axis of length 1 joins the run before it, or has -1. Nothing if some run is not in one piece in x too.
std::optional<Shape> starts_of_runs(const Shape& x, Shape order, const Shape& result) {
  std::erase_if(order, [&](int64_t axis) { return x[axis] == 1; });
  const auto are_adjacent = [&](int64_t first, int64_t second) {
    return first < second && product(x, first + 1, second) == 1;
  };

  Shape starts;
  int64_t start = -1;
  size_t next = 0;  // In `order`.
  int64_t elements_read = 1;
  int64_t elements_written = 1;
  for (const int64_t length : result) {
    bool starts_run = elements_read == elements_written;
    elements_written *= length;
    while (elements_read < elements_written) {
      if (starts_run) {
        start = order[next];
      } else if (!are_adjacent(order[next - 1], order[next])) {
        return std::nullopt;
      }
      starts_run = false;
      elements_read *= x[order[next++]];
    }
    starts.push_back(start);
  }
  return starts;
}

/// reshape(transpose(x)) becomes transpose(reshape(x)), where the new transpose moves whole runs.
ValueId sink_through_reshape(Rewriter& rw, const Node& node, const Node& transpose) {
  const ValueId x = transpose.inputs[0];
  const Shape& result = rw.shape(node.output());
  if (product(result) == 0) return kAbsent;
  const std::optional<Shape> starts = starts_of_runs(rw.shape(x), transpose.as<Transpose>()->order, result);
  if (!starts) return kAbsent;

  Shape in_order_of_x = iota(std::ssize(result));
  std::ranges::stable_sort(in_order_of_x, {}, [&](int64_t axis) { return (*starts)[axis]; });
  // Keep the channels last, where layers can absorb what follows.
  const auto holds_no_channels = [&](int64_t axis) { return (*starts)[axis] != rw.rank(x) - 1 || result[axis] == 1; };
  std::stable_partition(in_order_of_x.begin(), in_order_of_x.end(), holds_no_channels);
  return rw.transpose(rw.reshape(x, permuted(result, in_order_of_x)), inverse(in_order_of_x));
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
