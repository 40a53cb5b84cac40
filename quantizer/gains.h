#pragma once

#include "optimizer/soc.h"
#include "quantizer/channel_classes.h"
#include "quantizer/plan.h"

namespace omf {

/// The guard of every calibration method: widens the narrow channels of the tensors that one scale cannot serve; see
/// equalize.h. It goes by statistics alone.
ChannelGains needed_gains(const Graph& graph, const Statistics& statistics, const Soc& soc);

// What holds for any choice of gains.

/// Keeps the weights that undo a gain far from underflow.
constexpr float kLargestGain = 1e6F;

/// Whether the target can put a gain on a node's result, and an offset. One that has neither after a layer's activation
/// has to fold them into the weights and the bias.
bool can_scale_result(const Node& node, const Soc& soc);
bool can_shift_result(const Node& node, const Soc& soc);

/// Per value, whether its channels may have negative gains, which turn them over. That takes a layer without an
/// activation whose result only other layers read, since a maximum or a clip would then pick the wrong end.
std::vector<bool> values_that_can_be_negated(const Graph& graph);

/// The next lower of sixteen steps per octave. Those are fine enough, and few distinct gains compress well.
float on_gain_grid(float gain);

/// Tensors whose gains are all 1 are left out.
PerChannel gains_by_name(const Graph& graph, ChannelClasses& classes, const Gains& by_class);

}  // namespace omf
