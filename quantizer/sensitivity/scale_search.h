#pragma once

#include "optimizer/soc.h"
#include "quantizer/plan.h"
#include "quantizer/sensitivity/profile.h"

namespace omf {

/// The gains and offsets that give each channel, in effect, the range with its least predicted loss. `statistics` and
/// `profile` are those of `graph`.
ChannelGains gains_of_least_loss(const Graph& graph, const Statistics& statistics, const SensitivityProfile& profile,
                                 const Soc& soc, const Workers& workers);

}  // namespace omf
