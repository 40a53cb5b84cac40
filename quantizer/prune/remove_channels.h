#pragma once

#include "quantizer/prune/channel_groups.h"

namespace omf {

/// The graph with only the selected channels, and with the weights that they had. Nodes keep their positions and names,
/// and computed values their ids. `graph` may differ in the values of its constants from the one that has `groups`.
Graph remove_channels(const Graph& graph, const ChannelGroups& groups, const ChannelSelection& selection);

}  // namespace omf
