#pragma once

#include <map>

#include "quantizer/fitting/moments.h"
#include "quantizer/prune/channel_groups.h"
#include "quantizer/sample_uses.h"

namespace omf {

/// How the channels that dense layers read vary together in the float model. From that follows the best linear estimate
/// of a removed channel from those that stay, which its readers can use in its place.
class ChannelSubstitution {
 public:
  /// Makes one pass over the samples. `graph`, `groups` and `workers` must outlive this.
  ChannelSubstitution(const Graph& graph, const ChannelGroups& groups, const FittingSamples& samples,
                      const Workers& workers);

  /// Whether all that reads the group has usable statistics.
  bool knows(const ChannelGroup& group) const;

  /// Of all the input channels of a layer that reads a known group.
  RowMatrix covariance(const Node& reader) const;

  /// Edits the readers of a group in `edited`, a copy of the graph, so that they do without all but the `kept`
  /// channels: the weights of the others become zero, and are made up for in these and in the bias.
  void substitute(Graph& edited, const ChannelGroup& group, const std::vector<int64_t>& kept) const;

 private:
  bool can_use_bias(const Node& reader) const;

  const Graph& graph_;
  const Workers& workers_;
  std::map<ValueId, Moments> moments_;
};

}  // namespace omf
