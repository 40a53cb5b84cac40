#include "quantizer/channel_classes.h"

#include <span>

namespace omf {

ChannelClasses::ChannelClasses(const Graph& graph) : graph_(graph), first_(graph.values.size(), kPinned) {
  constexpr int64_t kMostChannels = 1 << 16;
  size_t items = kPinned + 1;
  for (const Node& node : graph.nodes) {
    const TensorType& type = graph.type(node.output());
    if (!type.is_real() || type.is_quantized() || type.elements() == 0 || type.channels() > kMostChannels) continue;
    first_[node.output()] = items;
    items += type.channels();
  }
  sets_ = DisjointSets(items);
  for (const Port& port : graph.outputs) pin(port.tensor);
  for (const Node& node : graph.nodes) {
    if (node.is_layer()) {
      constrain_layer(node);
    } else if (applies_gains(graph, node)) {
      for (const ValueId id : node.inputs) pin(id);
    } else if (keeps_channels(node)) {
      tie(node.output(), node.inputs[0]);
    } else if (!(node.as<Binary>() != nullptr ? follow_binary(node, *node.as<Binary>()) : follow_selection(node))) {
      for (const ValueId id : node.inputs) pin(id);
      pin(node.output());
    }
  }
}

bool ChannelClasses::applies_gains(const Graph& graph, const Node& node) {
  if (node.as<Normalize>() != nullptr)
    return std::ranges::all_of(std::span(node.inputs).subspan(1),
                               [&](ValueId id) { return id == kAbsent || graph.constant(id) != nullptr; });
  return node.is(BinaryKind::kAdd) && graph.constant(node.inputs[1]) != nullptr &&
         graph.type(node.inputs[1]).elements() == graph.type(node.output()).channels();
}

void ChannelClasses::pin(ValueId id) {
  if (id == kAbsent || first_[id] == kPinned) return;
  for (int64_t c = 0; c < graph_.type(id).channels(); ++c) sets_.unite(of(id, c), kPinned);
}

template <class SourceOf>
void ChannelClasses::tie(ValueId result, ValueId source, SourceOf source_of) {
  if (first_[result] == kPinned) return pin(source);
  for (int64_t c = 0; c < graph_.type(result).channels(); ++c) sets_.unite(of(result, c), of(source, source_of(c)));
}

void ChannelClasses::tie(ValueId result, ValueId source) {
  tie(result, source, [one = graph_.type(source).channels() == 1](int64_t c) { return one ? 0 : c; });
}

void ChannelClasses::constrain_layer(const Node& node) {
  const bool editable = graph_.type(node.inputs[Layer::kWeights]).encoding.plain();
  if (!editable) pin(node.inputs[Layer::kInput]);
  if (!editable || !as_layer(node.op)->activation.commutes_with_scaling()) pin(node.input(Layer::kResidual));
}

bool ChannelClasses::keeps_channels(const Node& node) const {
  const TensorType& input = graph_.type(node.inputs[0]);
  const int64_t last = input.rank() - 1;
  if (input.channels() != graph_.type(node.output()).channels() || last < 0) return false;
  if (const auto* unary = node.as<Unary>()) return unary->function.commutes_with_scaling();
  if (const auto* transpose = node.as<Transpose>()) return transpose->order.back() == last;
  if (const auto* resize = node.as<Resize>()) return resize->axis != last;
  if (const auto* gather = node.as<Gather>()) return gather->axis != last;
  if (const auto* reduce = node.as<Reduce>())
    return reduce->kind != ReduceKind::kProd && reduce->axes.first + reduce->axes.count <= last;
  if (node.as<Pad>() != nullptr) {
    const Tensor* value = graph_.constant(node.inputs[1]);
    return value != nullptr && value->to_floats().front() == 0;
  }
  return node.as<Reshape>() != nullptr || node.as<MaxPool2d>() != nullptr || node.as<AveragePool2d>() != nullptr;
}

bool ChannelClasses::follow_binary(const Node& node, const Binary& op) {
  using enum BinaryKind;
  if (!op.activation.commutes_with_scaling()) return false;
  if (op.kind == kAdd || op.kind == kSub || op.kind == kMin || op.kind == kMax) {
    for (const ValueId id : node.inputs) tie(node.output(), id);
    return true;
  }
  if (op.kind != kMul && op.kind != kDiv && op.kind != kPRelu) return false;
  // The scale rides on the features, not on their gate.
  const size_t carrier =
      op.kind == kMul && graph_.type(node.inputs[1]).elements() > graph_.type(node.inputs[0]).elements() ? 1 : 0;
  tie(node.output(), node.inputs[carrier]);
  pin(node.inputs[1 - carrier]);
  return true;
}

bool ChannelClasses::follow_selection(const Node& node) {
  const ValueId result = node.output();
  const ValueId source = node.inputs[0];
  const int64_t last = graph_.type(source).rank() - 1;
  if (first_[result] == kPinned || last < 0) return false;
  if (const auto* slice = node.as<Slice>()) {
    tie(result, source, [&](int64_t c) { return slice->starts.back() + c * slice->steps.back(); });
    return true;
  }
  if (node.as<Gather>() != nullptr && node.as<Gather>()->axis == last && graph_.constant(node.inputs[1]) != nullptr &&
      graph_.type(node.inputs[1]).rank() == 1) {
    const Shape picks = graph_.constant(node.inputs[1])->to_ints();
    tie(result, source, [&](int64_t c) { return picks[c] < 0 ? picks[c] + graph_.type(source).channels() : picks[c]; });
    return true;
  }
  if (node.as<Concat>() == nullptr) return false;
  int64_t offset = 0;
  for (const ValueId part : node.inputs) {
    for (int64_t c = 0; c < graph_.type(part).channels(); ++c) sets_.unite(of(result, offset + c), of(part, c));
    if (node.as<Concat>()->axis == last) offset += graph_.type(part).channels();
  }
  return true;
}

}  // namespace omf
