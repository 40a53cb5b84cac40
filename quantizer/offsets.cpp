#include "quantizer/offsets.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "optimizer/layer_edit.h"
#include "optimizer/rewriter.h"
#include "quantizer/channel_classes.h"

namespace omf {
namespace {

bool can_add_offsets(const Graph& graph, const Node& node) {
  return node.is_layer() || (node.as<Normalize>() != nullptr && ChannelClasses::can_apply_gains(graph, node));
}

bool only_reshapes_pixels(const Graph& graph, const Node& node) {
  return node.as<Reshape>() != nullptr && graph.type(node.output()).channels() == graph.type(node.inputs[0]).channels();
}

/// A window of several taps may have padding at another input shape, even if it has none at this one.
bool can_take_offsets_off(const Graph& graph, const Node& reader, ValueId id) {
  if (!reader.is_layer()) return false;
  if (reader.inputs[Layer::kInput] != id) return true;  // It is the residual.
  const LayerGeometry geometry = graph.geometry(reader);
  return geometry.taps() == 1 && !geometry.transposed && !geometry.rows.padded() && !geometry.cols.padded();
}

/// A rewrite rule that makes each value come out with its offsets.
class ApplyOffsets {
 public:
  explicit ApplyOffsets(std::map<ValueId, std::vector<float>> by_value) : by_value_(std::move(by_value)) {}

  ValueId operator()(Rewriter& rw, const Node& node) {
    const std::vector<float> result = offsets_of(node.output());
    ValueId moved = kAbsent;
    if (node.is_layer()) {
      moved = move_layer(rw, node, result);
    } else if (node.as<Normalize>() != nullptr && !result.empty()) {
      ValueId shift = rw.floats(result);
      if (node.input(Normalize::kShift) != kAbsent)
        shift = rw.binary(BinaryKind::kAdd, node.inputs[Normalize::kShift], shift);
      moved = rw.add(node.op, {node.inputs[Normalize::kInput], node.input(Normalize::kGain), shift});
    }
    // Later nodes read the new value, and have to take its offsets off.
    if (moved != kAbsent) by_value_[moved] = result;
    return moved;
  }

 private:
  /// Empty if it has none.
  std::vector<float> offsets_of(ValueId id) const {
    const auto found = by_value_.find(id);
    return found == by_value_.end() ? std::vector<float>() : found->second;
  }

  ValueId move_layer(Rewriter& rw, const Node& node, const std::vector<float>& result) const {
    const std::vector<float> input = offsets_of(node.inputs[Layer::kInput]);
    const std::vector<float> residual = offsets_of(node.input(Layer::kResidual));
    if (input.empty() && residual.empty() && result.empty()) return kAbsent;

    LayerEdit layer(rw, node);
    const LayerGeometry& geometry = layer.geometry();
    const Tensor weights = rw.graph().constant(node.inputs[Layer::kWeights])->decoded();
    std::vector<float> bias = rw.graph().constant(node.inputs[Layer::kBias])->to_floats();
    const int64_t inputs = input.empty() ? 0 : geometry.group_inputs();
    for (int64_t channel = 0; channel < geometry.out_channels; ++channel) {
      const float* row = weights.data<float>() + channel * inputs;
      const float* offsets = input.data() + channel / geometry.group_outputs() * inputs;
      double added = residual.empty() ? 0 : residual[channel];
      for (int64_t index = 0; index < inputs; ++index) added += static_cast<double>(row[index]) * offsets[index];
      bias[channel] -= static_cast<float>(added);
    }
    layer.operand(Layer::kBias) = rw.floats(bias);
    if (!result.empty()) layer.shift_result(result);
    return layer.emit();
  }

  std::map<ValueId, std::vector<float>> by_value_;
};

}  // namespace

OffsetRoutes::OffsetRoutes(const Graph& graph)
    : graph_(graph), readers_(graph.values.size()), can_start_(graph.values.size()), is_output_(graph.values.size()) {
  for (const Port& port : graph.outputs) is_output_[port.tensor] = true;
  for (const Node& node : graph.nodes) {
    const TensorType& type = graph.type(node.output());
    can_start_[node.output()] = can_add_offsets(graph, node) && type.channels() <= TensorStats::kMostChannels;
    for (const ValueId id : node.inputs) {
      if (id != kAbsent) readers_[id].push_back(&node);
    }
  }
}

std::vector<ValueId> OffsetRoutes::holders(ValueId id) const {
  if (!can_start_[id]) return {};
  std::vector<ValueId> found{id};
  for (size_t next = 0; next < found.size(); ++next) {
    const ValueId holder = found[next];
    if (is_output_[holder]) return {};
    for (const Node* reader : readers_[holder]) {
      if (only_reshapes_pixels(graph_, *reader)) {
        found.push_back(reader->output());
      } else if (!can_take_offsets_off(graph_, *reader, holder)) {
        return {};
      }
    }
  }
  return found;
}

Graph with_offsets(Graph graph, const PerChannel& offsets) {
  if (offsets.empty()) return graph;
  const OffsetRoutes routes(graph);
  std::map<ValueId, std::vector<float>> by_value;
  for (const Node& node : graph.nodes) {
    const auto named = offsets.find(node.name);
    // A reshaped form has the offsets of its source.
    if (named == offsets.end() || by_value.contains(node.output())) continue;
    const std::vector<ValueId> holders = routes.holders(node.output());
    require(!holders.empty(), "'", node.name, "' cannot have offsets: only pointwise layers can take them off");
    const auto is_finite = [](float offset) { return std::isfinite(offset); };
    require(std::ssize(named->second) == graph.type(node.output()).channels() &&
                std::ranges::all_of(named->second, is_finite),
            "'", node.name, "' needs one finite offset per channel");
    for (const ValueId id : holders) by_value[id] = named->second;
  }
  rewrite(graph, ApplyOffsets(std::move(by_value)));
  return graph;
}

}  // namespace omf
