#include "quantizer/prune/channel_groups.h"

#include <algorithm>
#include <map>

#include "optimizer/builder.h"
#include "quantizer/disjoint_sets.h"

namespace omf {
namespace {

/// Follows the channels of every dense layer through the graph. Its groups are the positions of those layers, and are
/// joined as it goes: with each other, or with `pinned_` if they have to stay.
class ChannelTracer {
 public:
  explicit ChannelTracer(const Graph& graph)
      : graph_(graph), pinned_(graph.nodes.size()), sets_(graph.nodes.size() + 1), axes_(graph.values.size()) {
    for (size_t position = 0; position < graph.nodes.size(); ++position) {
      const Node& node = graph.nodes[position];
      const bool is_followed = node.is_layer() ? follow_layer(position) : follow_concat(node) || follow_alike(node);
      if (is_followed) continue;
      for (const ValueId id : node.inputs) pin(id);
    }
    for (const Port& port : graph.outputs) pin(port.tensor);
  }

  /// Numbers the groups that some layer reads and nothing has pinned.
  ChannelGroups result() {
    ChannelGroups found{.axes = axes_};
    std::map<size_t, size_t> numbers;
    for (const auto& [first_layer, reading] : readings_) {
      const size_t root = sets_.find(first_layer);
      if (root == sets_.find(pinned_)) continue;
      if (numbers.emplace(root, found.groups.size()).second) {
        const Node& layer = graph_.nodes[root];
        found.groups.push_back({.name = layer.name, .channels = graph_.type(layer.output()).channels()});
      }
      found.groups[numbers.at(root)].readings.push_back(reading);
    }
    for (std::optional<ChannelAxis>& axis : found.axes) {
      if (!axis) continue;
      for (ChannelRun& run : axis->runs) {
        const auto number = numbers.find(sets_.find(*run.group));
        run.group = number == numbers.end() ? std::nullopt : std::optional(number->second);
      }
      if (std::ranges::none_of(axis->runs, [](const ChannelRun& run) { return run.group.has_value(); })) axis.reset();
    }
    return found;
  }

 private:
  bool has_channels_on(ValueId id, int64_t axis) const { return axes_[id] && axes_[id]->axis == axis; }

  void pin(ValueId id) {
    if (id == kAbsent || !axes_[id]) return;
    for (const ChannelRun& run : axes_[id]->runs) sets_.unite(*run.group, pinned_);
  }

  /// Makes `result` lose the same channels as `axis` of `other`, or pins both if their runs do not line up.
  void tie(ValueId result, ValueId other, int64_t axis) {
    const auto channels = &ChannelRun::channels;
    if (!axes_[result] || !has_channels_on(other, axis) ||
        !std::ranges::equal(axes_[result]->runs, axes_[other]->runs, {}, channels, channels)) {
      pin(result);
      pin(other);
      return;
    }
    for (size_t run = 0; run < axes_[result]->runs.size(); ++run) {
      sets_.unite(*axes_[result]->runs[run].group, *axes_[other]->runs[run].group);
    }
  }

  bool follow_layer(size_t position) {
    const Node& layer = graph_.nodes[position];
    const ValueId input = layer.inputs[Layer::kInput];
    const ValueId result = layer.output();
    const int64_t last_axis = graph_.type(result).rank() - 1;
    const bool is_dense = is_dense_layer(graph_, layer);
    if (!is_dense && !graph_.geometry(layer).depthwise()) return false;

    if (is_dense) axes_[result] = {.axis = last_axis, .runs = {{position, graph_.type(result).channels()}}};
    if (!has_channels_on(input, last_axis)) {
      pin(input);
    } else if (is_dense) {
      int64_t first_channel = 0;
      for (const ChannelRun& run : axes_[input]->runs) {
        readings_.emplace_back(*run.group, GroupReading{.node = position, .first_channel = first_channel});
        first_channel += run.channels;
      }
    } else {
      axes_[result] = axes_[input];
    }
    if (const ValueId residual = layer.input(Layer::kResidual); residual != kAbsent) tie(result, residual, last_axis);
    return true;
  }

  /// A concatenation along the channels.
  bool follow_concat(const Node& node) {
    const auto* concat = node.as<Concat>();
    const auto joins_channels = [&](ValueId id) { return has_channels_on(id, concat->axis); };
    if (concat == nullptr || std::ranges::none_of(node.inputs, joins_channels)) return false;
    ChannelAxis joined{.axis = concat->axis};
    for (const ValueId part : node.inputs) {
      if (joins_channels(part)) {
        joined.runs.insert(joined.runs.end(), axes_[part]->runs.begin(), axes_[part]->runs.end());
      } else {
        pin(part);
        joined.runs.push_back({pinned_, graph_.shape(part)[concat->axis]});
      }
    }
    axes_[node.output()] = std::move(joined);
    return true;
  }

  /// The axis of the result to which the channels of an operand pass.
  std::optional<int64_t> result_axis(const Node& node, size_t operand) const {
    const ValueId id = node.inputs[operand];
    if (id == kAbsent || !axes_[id]) return std::nullopt;
    const Shape& shape = graph_.shape(node.output());
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
      const bool has_same_length = shape[axis] == graph_.shape(id)[axes_[id]->axis];
      if (has_same_length && graph_.source_axis(node, operand, axis) == axes_[id]->axis) return axis;
    }
    return std::nullopt;
  }

  /// An operator that treats every channel alone.
  bool follow_alike(const Node& node) {
    if (node.outputs.size() != 1) return false;
    const ValueId result = node.output();
    for (size_t operand = 0; operand < node.inputs.size() && !axes_[result]; ++operand) {
      if (const auto axis = result_axis(node, operand)) axes_[result] = {*axis, axes_[node.inputs[operand]]->runs};
    }
    if (!axes_[result]) return false;

    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const ValueId id = node.inputs[operand];
      if (id == kAbsent) continue;
      if (const SourceAxis source = graph_.source_axis(node, operand, axes_[result]->axis)) {
        if (graph_.constant(id) == nullptr) tie(result, id, *source);  // A constant is simply cut.
        continue;
      }
      pin(id);
      const bool serves_all_channels =
          is_elementwise(node.op) || node.role(operand) == OperandRole::kIndices || graph_.type(id).elements() == 1;
      if (!serves_all_channels) pin(result);
    }
    return true;
  }

  const Graph& graph_;
  size_t pinned_;
  DisjointSets sets_;
  std::vector<std::optional<ChannelAxis>> axes_;
  std::vector<std::pair<size_t, GroupReading>> readings_;
};

}  // namespace

bool is_dense_layer(const Graph& graph, const Node& node) {
  return node.is_layer() && graph.geometry(node).groups == 1;
}

ChannelGroups ChannelGroups::of(const Graph& graph) { return ChannelTracer(graph).result(); }

ChannelSelection ChannelGroups::all_channels() const {
  ChannelSelection selection;
  selection.reserve(groups.size());
  for (const ChannelGroup& group : groups) selection.push_back(iota(group.channels));
  return selection;
}

std::vector<int64_t> ChannelGroups::kept_indices(ValueId id, const ChannelSelection& selection) const {
  std::vector<int64_t> indices;
  int64_t first = 0;
  for (const ChannelRun& run : axes[id].value().runs) {
    for (const int64_t channel : run.group ? selection[*run.group] : iota(run.channels)) {
      indices.push_back(first + channel);
    }
    first += run.channels;
  }
  return indices;
}

}  // namespace omf
