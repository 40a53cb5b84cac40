#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

ValueId simplify_clip(Rewriter& rw, ValueId x, float lowest, float highest) {
  if (lowest == -kInfinity && highest == kInfinity) return x;
  if (const Node* inner = rw.sole_producer(x); inner != nullptr && inner->is(UnaryKind::kClip)) {
    const Activation& first = inner->as<Unary>()->function;
    const auto clipped = [&](float bound) { return std::min(std::max(bound, lowest), highest); };
    rw.absorb(*inner);
    return rw.unary(UnaryKind::kClip, inner->inputs[0], clipped(first.alpha), clipped(first.beta));
  }
  return kAbsent;
}

ValueId clip(Rewriter& rw, ValueId x, float lowest, float highest) {
  const ValueId simpler = simplify_clip(rw, x, lowest, highest);
  return simpler != kAbsent ? simpler : rw.unary(UnaryKind::kClip, x, lowest, highest);
}

ValueId simplify_with_scalar(Rewriter& rw, BinaryKind kind, ValueId x, float c) {
  using enum BinaryKind;
  const bool adds_zero = (kind == kAdd || kind == kSub) && c == 0;
  const bool scales_by_one = (kind == kMul || kind == kDiv || kind == kPow) && c == 1;
  if (adds_zero || scales_by_one) return x;
  if (kind == kMax && !std::isnan(c)) return clip(rw, x, c, kInfinity);
  if (kind == kMin && !std::isnan(c)) return clip(rw, x, -kInfinity, c);
  if (kind == kPRelu) return rw.unary(UnaryKind::kLeakyRelu, x, c);
  if (kind == kPow && c == 2) return rw.binary(kMul, x, x);
  if (kind == kPow && c == 3) return rw.binary(kMul, rw.binary(kMul, x, x), x);
  if (kind == kPow && c == 0.5F) return rw.unary(UnaryKind::kSqrt, x);
  if (kind == kPow && c == -0.5F) return rw.unary(UnaryKind::kReciprocal, rw.unary(UnaryKind::kSqrt, x));
  return kAbsent;
}

/// x + x * gate becomes x * (gate + 1), which touches the large tensor once.
ValueId factor_gate(Rewriter& rw, ValueId x, ValueId term) {
  const Node* product = rw.sole_producer(term);
  if (product == nullptr || !product->is(BinaryKind::kMul) || !rw.type(x).is_real()) return kAbsent;
  if (product->inputs[0] != x && product->inputs[1] != x) return kAbsent;
  const ValueId gate = product->inputs[product->inputs[0] == x ? 1 : 0];
  if (rw.type(gate).elements() >= rw.type(x).elements()) return kAbsent;
  rw.absorb(*product);
  return rw.binary(BinaryKind::kMul, x, rw.binary(BinaryKind::kAdd, gate, rw.scalar(1)));
}

ValueId simplify_binary(Rewriter& rw, const Node& node, BinaryKind kind) {
  using enum BinaryKind;
  const Shape& shape = rw.shape(node.output());
  for (const size_t side : {0, 1}) {
    const ValueId x = node.inputs[side];
    const ValueId other = node.inputs[1 - side];
    const Node* repeated = rw.producer_of<Broadcast>(other);
    const bool broadcasts_by_itself =
        repeated != nullptr && broadcast_shapes(rw.shape(x), rw.shape(repeated->inputs[0])) == shape;
    if (broadcasts_by_itself) {
      return side == 0 ? rw.binary(kind, x, repeated->inputs[0]) : rw.binary(kind, repeated->inputs[0], x);
    }
    ValueId simpler = kind == kAdd ? factor_gate(rw, x, other) : kAbsent;
    if (const auto c = rw.scalar_value(other); c && rw.shape(x) == shape && (side == 0 || commutes(kind))) {
      simpler = simplify_with_scalar(rw, kind, x, *c);
    }
    if (simpler != kAbsent) return simpler;
  }
  // Constants go on the right.
  const bool swap = commutes(kind) && rw.graph().constant(node.inputs[0]) != nullptr &&
                    rw.graph().constant(node.inputs[1]) == nullptr;
  return swap ? rw.binary(kind, node.inputs[1], node.inputs[0]) : kAbsent;
}

bool only_moves_unit_axes(const Transpose& op, const Shape& input) {
  Shape order = op.order;
  std::erase_if(order, [&](int64_t axis) { return input[axis] == 1; });
  return std::ranges::is_sorted(order);
}

/// Whether a node only copies its first operand, with every element staying where it is.
bool is_identity(const Graph& graph, const Node& node) {
  const TensorType& input = graph.type(node.inputs[0]);
  if (input != graph.type(node.output()) || input.elements() == 0) return false;
  if (graph.value_rule(node) != ValueRule::kCopied) return false;
  return std::ranges::all_of(iota(input.rank()),
                             [&](int64_t axis) { return graph.source_axis(node, 0, axis) == axis; });
}

ValueId simplify_movement(Rewriter& rw, const Node& node, bool keep_layout_hints) {
  const ValueId x = node.inputs[0];
  const Shape& shape = rw.shape(node.output());
  if (node.as<Reshape>() != nullptr && (rw.shape(x) == shape || rw.producer_of<Reshape>(x) != nullptr))
    return rw.reshape(x, shape);
  if (const auto* transpose = node.as<Transpose>()) {
    if (rw.producer_of<Transpose>(x) != nullptr || std::ranges::is_sorted(transpose->order))
      return rw.transpose(x, transpose->order);
    if (!keep_layout_hints && only_moves_unit_axes(*transpose, rw.shape(x))) return rw.reshape(x, shape);
  }
  return is_identity(rw.graph(), node) ? x : kAbsent;
}

ValueId simplify_node(Rewriter& rw, const Node& node, bool keep_layout_hints) {
  const auto is_constant = [&](ValueId id) { return id == kAbsent || rw.graph().constant(id) != nullptr; };
  if (node.outputs.size() == 1 && std::ranges::all_of(node.inputs, is_constant)) {
    const ValueId folded = rw.rebuild(node, node.op, node.inputs);
    return is_constant(folded) ? folded : kAbsent;
  }
  if (const ValueId moved = simplify_movement(rw, node, keep_layout_hints); moved != kAbsent) return moved;
  const auto is_quantized = [&](ValueId id) { return id != kAbsent && rw.type(id).is_quantized(); };
  if (is_quantized(node.output()) || std::ranges::any_of(node.inputs, is_quantized)) return kAbsent;
  if (node.is(UnaryKind::kClip)) {
    return simplify_clip(rw, node.inputs[0], node.as<Unary>()->function.alpha, node.as<Unary>()->function.beta);
  }
  const auto* binary = node.as<Binary>();
  return binary != nullptr && binary->activation.is_identity() ? simplify_binary(rw, node, binary->kind) : kAbsent;
}

}  // namespace

bool simplify(Graph& graph) {
  return rewrite(graph, [](Rewriter& rw, const Node& node) { return simplify_node(rw, node, true); });
}

bool simplify_after_layout(Graph& graph) {
  return rewrite(graph, [](Rewriter& rw, const Node& node) { return simplify_node(rw, node, false); });
}

}  // namespace omf::passes
