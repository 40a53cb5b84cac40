#include "format/limits.h"
#include "optimizer/layer_edit.h"
#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

/// The layer that computes `id` for this reader alone.
const Node* sole_layer(const Rewriter& rw, ValueId id) {
  const Node* node = rw.sole_producer(id);
  return node != nullptr && node->is_layer() && !rw.type(id).is_quantized() ? node : nullptr;
}

/// Zeros around the input of a convolution become its own padding.
ValueId fuse_padding(Rewriter& rw, const Node& node) {
  // A padded model input is still in front of its transpose.
  const Node* transpose = rw.producer_of<Transpose>(node.inputs[0]);
  const Shape order = transpose != nullptr ? transpose->as<Transpose>()->order : iota(4);
  const Node* pad = rw.producer_of<Pad>((transpose != nullptr ? *transpose : node).inputs[0]);
  if (pad == nullptr) return kAbsent;
  const TensorType& unpadded = rw.type(pad->inputs[0]);
  const bool pads_with_zero = rw.scalar_value(pad->inputs[1]) == 0.0F;
  const bool requantizes = unpadded.encoding != rw.type(pad->output()).encoding;
  if (!pads_with_zero || requantizes || unpadded.elements() == 0) return kAbsent;
  const Shape before = permuted(pad->as<Pad>()->before, order);
  const Shape after = permuted(pad->as<Pad>()->after, order);
  const bool pads_batch_or_channels = before[0] + after[0] + before[3] + after[3] != 0;
  if (pads_batch_or_channels) return kAbsent;
  Conv2d conv = *node.as<Conv2d>();
  for (const auto& [window, axis] : {std::pair{&conv.rows, 1}, std::pair{&conv.cols, 2}}) {
    window->pad_before += before[axis];
    window->pad_after += after[axis];
    if (std::max(window->pad_before, window->pad_after) > limits::kWindowExtent) return kAbsent;
  }
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = transpose != nullptr ? rw.add(transpose->op, {pad->inputs[0]}) : pad->inputs[0];
  rw.absorb(*pad);
  rw.absorb(node);
  return rw.rebuild(node, conv, inputs);
}

ValueId fuse_activation(Rewriter& rw, const Node& node, const Activation& activation) {
  const Node* producer = rw.sole_producer(node.inputs[0]);
  if (producer == nullptr || !activation.fusable() || rw.type(node.inputs[0]).is_quantized()) return kAbsent;
  if (const auto* binary = producer->as<Binary>(); binary != nullptr && binary->activation.is_identity()) {
    rw.absorb(*producer);
    return rw.add(Binary{binary->kind, activation}, producer->inputs);
  }
  if (!producer->is_layer()) return kAbsent;
  LayerEdit layer(rw, *producer);
  if (!layer.is_linear()) return kAbsent;
  layer.activation() = activation;
  rw.absorb(*producer);
  return layer.emit();
}

/// A layer on the left of a constant with one value per channel. BatchNorm arrives here as a Mul and an Add.
ValueId fuse_per_channel(Rewriter& rw, const Node& node, BinaryKind kind) {
  using enum BinaryKind;
  const Node* producer = sole_layer(rw, node.inputs[0]);
  auto values =
      producer == nullptr ? std::nullopt : per_channel_constant(rw.graph(), node.inputs[1], rw.shape(node.inputs[0]));
  if (!values) return kAbsent;
  for (float& value : *values) {
    if (kind == kSub) value = -value;
    if (kind == kDiv) value = 1 / value;
    if (!std::isfinite(value)) return kAbsent;
  }
  LayerEdit layer(rw, *producer);
  if (kind == kAdd || kind == kSub) {
    layer.shift_result(*values);
  } else if (kind == kMul || kind == kDiv) {
    layer.scale_result(*values);
  } else if (kind == kPRelu && layer.is_linear()) {
    layer.activation() = {UnaryKind::kLeakyRelu};
    layer.operand(Layer::kSlope) = rw.floats(*values);
  } else {
    return kAbsent;
  }
  rw.absorb(*producer);
  return layer.emit();
}

/// A sum becomes the residual of a layer that computes one side, by preference the later one.
ValueId fuse_residual(Rewriter& rw, ValueId first, ValueId second) {
  if (rw.shape(first) != rw.shape(second) || first == second) return kAbsent;
  if (rw.is_later(second, first)) std::swap(first, second);
  for (const auto& [sums, residual] : {std::pair{first, second}, std::pair{second, first}}) {
    const Node* producer = sole_layer(rw, sums);
    if (producer == nullptr || rw.graph().constant(residual) != nullptr) continue;
    LayerEdit layer(rw, *producer);
    if (!layer.is_linear() || layer.has(Layer::kResidual)) continue;
    layer.operand(Layer::kResidual) = residual;
    rw.absorb(*producer);
    return layer.emit();
  }
  return kAbsent;
}

ValueId fuse_into_layer(Rewriter& rw, const Node& node) {
  if (node.as<Conv2d>() != nullptr) return fuse_padding(rw, node);
  if (rw.type(node.output()).is_quantized()) return kAbsent;
  if (const auto* unary = node.as<Unary>()) return fuse_activation(rw, node, unary->function);
  const auto* binary = node.as<Binary>();
  if (binary == nullptr || !binary->activation.is_identity()) return kAbsent;
  const ValueId fused = fuse_per_channel(rw, node, binary->kind);
  if (fused != kAbsent || binary->kind != BinaryKind::kAdd) return fused;
  return fuse_residual(rw, node.inputs[0], node.inputs[1]);
}

}  // namespace

bool fuse_layers(Graph& graph) { return rewrite(graph, fuse_into_layer); }

}  // namespace omf::passes
