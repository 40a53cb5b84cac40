#pragma once

#include "quantizer/plan.h"

/// A tensor has one scale, so its narrow channels get only a few of the levels. Equalization multiplies such a channel
/// by a gain in the layer that computes it, and divides the weights that read it. In float that changes nothing, and
/// nor do the offsets of offsets.h.
namespace omf {

/// The same function, with the named tensors multiplied by their gains and moved by their offsets. Throws if the gains
/// are not ones that the graph can carry.
Graph equalize(Graph graph, const ChannelGains& gains);

/// The statistics of the equalized graph.
Statistics with_gains(Statistics statistics, const ChannelGains& gains);

}  // namespace omf
