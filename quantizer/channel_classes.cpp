#include "quantizer/channel_classes.h"

#include <algorithm>
#include <span>

#include "calibration/statistics/statistics.h"

namespace omf {

bool are_all_one(const Gains& gains) {
  return std::ranges::all_of(gains, [](float gain) { return gain == 1; });
}

ChannelClasses::ChannelClasses(const Graph& graph) : graph_(graph), first_item_(graph.values.size(), kFixed) {
  size_t items = kFixed + 1;
  for (const Node& node : graph.nodes) {
    const TensorType& type = graph.type(node.output());
    const bool holds_floats = type.is_real() && !type.is_quantized() && type.elements() > 0;
    if (!holds_floats || type.channels() > TensorStats::kMostChannels) continue;
    first_item_[node.output()] = items;
    items += type.channels();
  }
  sets_ = DisjointSets(items);

  for (const Port& port : graph.outputs) fix(port.tensor);
  for (const Node& node : graph.nodes) {
    if (node.is_layer()) {
      add_layer(node);
    } else if (can_apply_gains(graph, node)) {
      fix_inputs(node);
    } else if (const auto factors = channel_factors(graph, node)) {
      fix(node.inputs[*factors]);
    } else if (!follow_same_channels(node) && !follow_binary(node) && !follow_picked_channels(node) &&
               !follow_concat(node)) {
      fix_inputs(node);
      fix(node.output());
    }
  }
}

bool ChannelClasses::can_apply_gains(const Graph& graph, const Node& node) {
  if (node.as<Normalize>() != nullptr) {
    const auto is_editable = [&](ValueId id) { return id == kAbsent || graph.constant(id) != nullptr; };
    return std::ranges::all_of(std::span(node.inputs).subspan(Normalize::kGain), is_editable);
  }
  // It would take a further product, whose result has no range and so stays in float.
  if (!node.is(BinaryKind::kAdd) || graph.needs_one_format(node)) return false;
  const Tensor* offset = graph.constant(node.inputs[1]);
  return offset != nullptr && offset->elements() == graph.type(node.output()).channels();
}

std::optional<size_t> ChannelClasses::channel_factors(const Graph& graph, const Node& node) {
  const TensorType& result = graph.type(node.output());
  if (!node.is(BinaryKind::kMul) || !result.is_real() || result.elements() == result.channels()) return std::nullopt;
  for (const size_t operand : {1, 0}) {
    const TensorType& factors = graph.type(node.inputs[operand]);
    const bool is_vector = factors.elements() == result.channels() && factors.channels() == result.channels();
    // Computed factors would take a further product, whose result has no range and so stays in float.
    const bool can_be_scaled = graph.constant(node.inputs[operand]) != nullptr || !graph.needs_one_format(node);
    if (is_vector && can_be_scaled && graph.shape(node.inputs[1 - operand]) == result.shape) return operand;
  }
  return std::nullopt;
}

size_t ChannelClasses::of(ValueId id, int64_t channel) {
  return is_scalable(id) ? sets_.find(first_item_[id] + channel) : kFixed;
}

std::vector<Gains> ChannelClasses::gains_by_value(const Gains& by_class) {
  std::vector<Gains> by_value(graph_.values.size());
  for (const Node& node : graph_.nodes) {
    const ValueId id = node.output();
    if (!is_scalable(id)) continue;
    Gains gains(graph_.type(id).channels());
    for (int64_t channel = 0; channel < std::ssize(gains); ++channel) gains[channel] = by_class[of(id, channel)];
    if (!are_all_one(gains)) by_value[id] = std::move(gains);
  }
  return by_value;
}

void ChannelClasses::fix(ValueId id) {
  if (!is_scalable(id)) return;
  for (int64_t channel = 0; channel < graph_.type(id).channels(); ++channel) sets_.unite(of(id, channel), kFixed);
}

void ChannelClasses::fix_inputs(const Node& node) {
  for (const ValueId id : node.inputs) fix(id);
}

void ChannelClasses::tie(ValueId result, ValueId source, const std::function<int64_t(int64_t)>& source_channel) {
  if (!is_scalable(result)) {
    fix(source);
    return;
  }
  for (int64_t channel = 0; channel < graph_.type(result).channels(); ++channel) {
    sets_.unite(of(result, channel), of(source, source_channel(channel)));
  }
}

void ChannelClasses::tie(ValueId result, ValueId source) {
  const bool is_broadcast = graph_.type(source).channels() == 1;
  tie(result, source, [&](int64_t channel) { return is_broadcast ? 0 : channel; });
}

void ChannelClasses::add_layer(const Node& node) {
  const bool has_float_weights = graph_.type(node.inputs[Layer::kWeights]).encoding.plain();
  if (!has_float_weights) fix(node.inputs[Layer::kInput]);
  // The gain of a residual goes through the activation before it can be undone.
  if (!has_float_weights || !node.fused_activation().commutes_with_scaling()) fix(node.input(Layer::kResidual));
}

/// Operators whose every channel is computed from the same channel of one operand, and grows with it.
bool ChannelClasses::follow_same_channels(const Node& node) {
  if (graph_.value_rule(node) == ValueRule::kComputed) return false;
  // Any other values that end up in the result, such as padding, are not scaled, so they have to be zero.
  for (size_t operand = 1; operand < node.inputs.size(); ++operand) {
    if (node.role(operand) == OperandRole::kIndices) continue;
    const Tensor* value = graph_.constant(node.inputs[operand]);
    if (node.role(operand) == OperandRole::kData || value == nullptr || value->to_floats().front() != 0) return false;
  }
  const TensorType& input = graph_.type(node.inputs[0]);
  const TensorType& result = graph_.type(node.output());
  if (input.rank() == 0) return false;
  const bool keeps_last_axis =
      result.rank() == 0 ? input.channels() == 1 : graph_.source_axis(node, 0, result.rank() - 1) == input.rank() - 1;
  if (!keeps_last_axis) return false;
  tie(node.output(), node.inputs[0]);
  return true;
}

bool ChannelClasses::follow_binary(const Node& node) {
  const auto* binary = node.as<Binary>();
  if (binary == nullptr || !binary->activation.commutes_with_scaling()) return false;
  const ValueId a = node.inputs[0];
  const ValueId b = node.inputs[1];
  const auto scale_only = [&](ValueId scaled, ValueId other) {
    tie(node.output(), scaled);
    fix(other);
  };
  switch (binary->kind) {
    case BinaryKind::kAdd:
    case BinaryKind::kSub:
    case BinaryKind::kMin:
    case BinaryKind::kMax:
      tie(node.output(), a);
      tie(node.output(), b);
      return true;
    case BinaryKind::kMul:
      // Either would do. The gain goes on the features, and not on the few factors that weigh them.
      if (graph_.type(b).elements() > graph_.type(a).elements()) {
        scale_only(b, a);
      } else {
        scale_only(a, b);
      }
      return true;
    case BinaryKind::kDiv:
    case BinaryKind::kPRelu:
      scale_only(a, b);
      return true;
    case BinaryKind::kPow:
    case BinaryKind::kMod:
    case BinaryKind::kFmod:
    case BinaryKind::kEqual:
    case BinaryKind::kLess:
    case BinaryKind::kLessOrEqual:
      return false;
  }
  internal_error("unknown kind of Binary");
}

/// A Slice, or a Gather with constant indices along the channels, as in a channel shuffle.
bool ChannelClasses::follow_picked_channels(const Node& node) {
  const ValueId result = node.output();
  const ValueId source = node.inputs[0];
  const TensorType& type = graph_.type(source);
  if (!is_scalable(result) || type.rank() == 0) return false;
  if (const auto* slice = node.as<Slice>()) {
    tie(result, source, [&](int64_t channel) { return slice->starts.back() + channel * slice->steps.back(); });
    return true;
  }
  const auto* gather = node.as<Gather>();
  if (gather == nullptr || gather->axis != type.rank() - 1) return false;
  const Tensor* indices = graph_.constant(node.inputs[1]);
  if (indices == nullptr || indices->type().rank() != 1) return false;
  const std::vector<int64_t> picked = indices->to_ints();
  tie(result, source, [&](int64_t channel) {
    const bool counts_from_end = picked[channel] < 0;
    return counts_from_end ? picked[channel] + type.channels() : picked[channel];
  });
  return true;
}

bool ChannelClasses::follow_concat(const Node& node) {
  const auto* concat = node.as<Concat>();
  const ValueId result = node.output();
  if (concat == nullptr || !is_scalable(result)) return false;
  const bool joins_channels = concat->axis == graph_.type(result).rank() - 1;
  int64_t offset = 0;
  for (const ValueId part : node.inputs) {
    const int64_t channels = graph_.type(part).channels();
    for (int64_t channel = 0; channel < channels; ++channel)
      sets_.unite(of(result, offset + channel), of(part, channel));
    if (joins_channels) offset += channels;
  }
  return true;
}

}  // namespace omf
