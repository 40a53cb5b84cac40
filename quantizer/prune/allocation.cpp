#include "quantizer/prune/allocation.h"

#include <optional>
#include <set>

namespace omf {
namespace {

/// The multiply-accumulates of the layers, as their groups shrink.
class LayerWork {
 public:
  LayerWork(const Graph& graph, const ChannelGroups& groups)
      : groups_(groups), removed_(groups.groups.size()), layers_of_group_(groups.groups.size()) {
    for (const Node& node : graph.nodes) {
      const auto products = static_cast<double>(graph.multiply_accumulates(node));
      original_total_ += products;
      if (!node.is_layer()) continue;
      // A depthwise layer has the same channels on both sides, and they count once.
      LayerSize layer{.products = products, .sides = {node.output()}};
      if (is_dense_layer(graph, node)) layer.sides.push_back(node.inputs[Layer::kInput]);
      std::erase_if(layer.sides, [&](ValueId id) { return !groups.axes[id]; });
      for (const ValueId id : layer.sides) {
        for (const ChannelRun& run : groups.axes[id]->runs) {
          if (run.group) layers_of_group_[*run.group].insert(layers_.size());
        }
      }
      layers_.push_back(std::move(layer));
    }
  }

  double original_total() const { return original_total_; }

  void remove(size_t group, int64_t channels) { removed_[group] += channels; }

  /// What remove() would save now.
  double saved_by(size_t group, int64_t channels) const {
    double saved = 0;
    for (const size_t layer : layers_of_group_[group]) {
      saved += work_of(layers_[layer], group, 0) - work_of(layers_[layer], group, channels);
    }
    return saved;
  }

 private:
  struct LayerSize {
    double products;             ///< With all its channels.
    std::vector<ValueId> sides;  ///< The values to whose channels that is proportional.
  };

  /// If `group` had lost `further` more channels.
  double work_of(const LayerSize& layer, size_t group, int64_t further) const {
    double work = layer.products;
    for (const ValueId id : layer.sides) {
      int64_t all = 0;
      int64_t gone = 0;
      for (const ChannelRun& run : groups_.axes[id]->runs) {
        all += run.channels;
        if (run.group) gone += removed_[*run.group] + (run.group == group ? further : 0);
      }
      work *= static_cast<double>(all - gone) / static_cast<double>(all);
    }
    return work;
  }

  const ChannelGroups& groups_;
  std::vector<int64_t> removed_;  ///< Per group.
  std::vector<std::set<size_t>> layers_of_group_;
  std::vector<LayerSize> layers_;
  double original_total_ = 0;
};

}  // namespace

std::vector<ChannelCut> order_cuts(const Graph& graph, const ChannelGroups& groups,
                                   const std::vector<ChannelRanking>& rankings) {
  struct Offer {
    size_t group;
    double saved, loss_per_product;
  };
  LayerWork work(graph, groups);
  std::vector<size_t> steps_taken(rankings.size());
  std::vector<ChannelCut> cuts;
  double saved_so_far = 0;
  while (true) {
    std::optional<Offer> best;
    for (size_t group = 0; group < rankings.size(); ++group) {
      if (steps_taken[group] == rankings[group].size()) continue;
      const PruningStep& step = rankings[group][steps_taken[group]];
      const double saved = work.saved_by(group, std::ssize(step.channels));
      if (saved > 0 && (!best || step.loss / saved < best->loss_per_product)) {
        best = Offer{.group = group, .saved = saved, .loss_per_product = step.loss / saved};
      }
    }
    if (!best) return cuts;
    work.remove(best->group, std::ssize(rankings[best->group][steps_taken[best->group]].channels));
    ++steps_taken[best->group];
    saved_so_far += best->saved;
    cuts.push_back({.group = best->group, .removed_share = saved_so_far / work.original_total()});
  }
}

}  // namespace omf
