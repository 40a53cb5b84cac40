#pragma once

#include "quantizer/plan.h"

/// One scale per tensor starves its narrow channels. Equalization widens them in the layer that computes them and
/// narrows the weights that read them, which changes nothing in float.
namespace omf {

enum class Equalization : uint8_t {
  kGuard,  ///< Only where one scale cannot serve.
  kFull,   ///< Wherever the predicted noise falls.
};

/// Without `after_activations`, a gain is only used where it can be folded into weights.
ChannelGains choose_gains(const Graph& graph, const Statistics& statistics, Equalization how_much,
                          bool after_activations = true);

/// The same function, with the named tensors multiplied by their gains. Throws if the gains are not ones that the graph
/// can carry.
Graph equalize(Graph graph, const ChannelGains& gains);

/// The statistics of the equalized graph.
Statistics with_gains(Statistics statistics, const ChannelGains& gains);

}  // namespace omf
