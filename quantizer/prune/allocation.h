#pragma once

#include "quantizer/prune/ranking.h"

namespace omf {

/// Taking the next step of one group's ranking.
struct ChannelCut {
  size_t group;
  double removed_share;  ///< Of the graph's multiply-accumulates, by this cut and all before it.
};

/// Every step of every ranking, always with the one next that loses the least per multiply-accumulate that it saves.
/// Pruning to any share is thus taking the first so many.
std::vector<ChannelCut> order_cuts(const Graph& graph, const ChannelGroups& groups,
                                   const std::vector<ChannelRanking>& rankings);

}  // namespace omf
