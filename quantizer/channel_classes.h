#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "optimizer/graph.h"
#include "quantizer/disjoint_sets.h"

namespace omf {

/// Positive factors, one per channel or per class of channels.
using Gains = std::vector<float>;

bool are_all_one(const Gains& gains);

/// Sorts the channels of all tensors into classes that can only be scaled together.
///
/// A layer can put any gain on its result and undo any gain of its input. Between layers, a gain passes unchanged
/// through pools, sums, concatenations and the like, which ties the channels on both sides into one class. Any other
/// operator, and a model's input or output, needs the true values, which fixes the gain of its channels at 1.
class ChannelClasses {
 public:
  /// The class of the channels that may not be scaled.
  static constexpr size_t kFixed = 0;

  /// Whether a node that is no layer can put any gain on its result: a normalization, or the sum with a constant
  /// offset.
  static bool can_apply_gains(const Graph& graph, const Node& node);

  /// For a product with a few factors, one per channel, as in squeeze-and-excitation: the operand that holds those.
  /// Scaling them costs next to nothing, so the product can have other gains than the features that it weighs.
  static std::optional<size_t> channel_factors(const Graph& graph, const Node& node);

  /// `graph` must outlive this.
  explicit ChannelClasses(const Graph& graph);

  /// Every class has a lower number than this.
  size_t count() const { return sets_.size(); }
  size_t of(ValueId id, int64_t channel);

  /// Per value, the gain of each of its channels, or none if they are all 1.
  std::vector<Gains> gains_by_value(const Gains& by_class);

 private:
  bool is_scalable(ValueId id) const { return id != kAbsent && first_item_[id] != kFixed; }
  void fix(ValueId id);
  void fix_inputs(const Node& node);
  /// Channel c of `result` has the gain of channel source_channel(c) of `source`.
  void tie(ValueId result, ValueId source, const std::function<int64_t(int64_t)>& source_channel);
  /// The same where each channel comes from its own, or all from the only one.
  void tie(ValueId result, ValueId source);

  void add_layer(const Node& node);
  // Each of these returns false, and does nothing, unless it can follow gains through the node.
  bool follow_same_channels(const Node& node);
  bool follow_binary(const Node& node);
  bool follow_picked_channels(const Node& node);
  bool follow_concat(const Node& node);

  const Graph& graph_;
  std::vector<size_t> first_item_;  ///< Per value, the item of `sets_` that stands for its first channel, or kFixed.
  DisjointSets sets_;
};

}  // namespace omf
