#pragma once

#include <vector>

#include "calibration/samples/samples.h"
#include "quantizer/prune/channel_groups.h"
#include "support/workers.h"

namespace omf {

class ChannelSubstitution;

/// Removing a few more channels of a group.
struct PruningStep {
  std::vector<int64_t> channels;
  double loss = 0;  ///< What it adds to the error of the model's outputs, as far as that can be told beforehand.
};

/// The steps of one group, in the order in which they have to be taken. They leave at least a quarter of it.
using ChannelRanking = std::vector<PruningStep>;

/// The channels that are left after the first `steps`, ascending.
std::vector<int64_t> channels_after(const ChannelGroup& group, const ChannelRanking& ranking, size_t steps);

/// Per group. Within one, those channels go first whose readers can best make up for them, as in Optimal Brain Surgeon.
/// What an error in those readers does to the outputs is measured by one trial per group, on `trial_samples`.
std::vector<ChannelRanking> rank_channels(const Graph& graph, const ChannelGroups& groups,
                                          const ChannelSubstitution& substitution, const SampleSet& trial_samples,
                                          const Workers& workers);

}  // namespace omf
