#pragma once

#include <optional>
#include <string>
#include <vector>

#include "optimizer/graph.h"

namespace omf {

/// Whether every output channel of the node is a weighted sum over all of its input channels.
bool is_dense_layer(const Graph& graph, const Node& node);

/// A dense layer that reads a group, and where the group lies among its input channels.
struct GroupReading {
  size_t node;
  int64_t first_channel;
};

/// Channels that several tensors have in common, so that one can only be removed from all of them at once.
struct ChannelGroup {
  std::string name;  ///< That of the first layer that computes them.
  int64_t channels = 0;
  std::vector<GroupReading> readings;  ///< In the order of the nodes. Never empty.
};

/// Adjacent channels of a tensor: one whole group, or some that cannot be removed.
struct ChannelRun {
  std::optional<size_t> group;
  int64_t channels = 0;
};

/// Where a tensor has channels that can be removed. It has several runs after a concatenation.
struct ChannelAxis {
  int64_t axis = 0;
  std::vector<ChannelRun> runs;
};

/// Per group, the channels that stay, ascending.
using ChannelSelection = std::vector<std::vector<int64_t>>;

/// The channels of a float graph without state that can be removed.
///
/// A group starts at a dense layer and ends in the dense layers that read it. In between it passes through whatever
/// treats each channel alone: activations, pools, depthwise layers. A residual sum or a gate joins two groups into one.
/// Channels that reach anything else, such as a softmax over them, a grouped convolution or an output, all stay.
struct ChannelGroups {
  std::vector<ChannelGroup> groups;
  std::vector<std::optional<ChannelAxis>> axes;  ///< Per value. Unset if it has none that can be removed.

  static ChannelGroups of(const Graph& graph);

  ChannelSelection all_channels() const;
  /// The indices that stay on a value's channel axis. Requires that it has one.
  std::vector<int64_t> kept_indices(ValueId id, const ChannelSelection& selection) const;
};

}  // namespace omf
