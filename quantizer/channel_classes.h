#pragma once

#include "optimizer/graph.h"
#include "quantizer/disjoint_sets.h"

namespace omf {

/// Groups the channels of all tensors by what has to be scaled together. Between layers, scaling passes unchanged
/// through pools, sums, concatenations and the like; a layer can apply or undo any scale; everything else pins it.
class ChannelClasses {
 public:
  /// The class of the channels that may not be scaled.
  static constexpr size_t kPinned = 0;

  /// Whether the node, though not a layer, can put any scale on its result: a normalization or a constant offset.
  static bool applies_gains(const Graph& graph, const Node& node);

  explicit ChannelClasses(const Graph& graph);

  size_t count() const { return sets_.size(); }
  size_t of(ValueId id, int64_t channel) { return first_[id] == kPinned ? kPinned : sets_.find(first_[id] + channel); }

 private:
  void pin(ValueId id);
  /// Channel c of `result` is channel source_of(c) of `source`.
  template <class SourceOf>
  void tie(ValueId result, ValueId source, SourceOf source_of);
  void tie(ValueId result, ValueId source);
  void constrain_layer(const Node& node);
  bool follow_binary(const Node& node, const Binary& op);
  bool follow_selection(const Node& node);
  bool keeps_channels(const Node& node) const;

  const Graph& graph_;
  std::vector<size_t> first_;  ///< Per value, the item of its first channel.
  DisjointSets sets_;
};

}  // namespace omf
