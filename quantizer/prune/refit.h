#pragma once

#include "quantizer/prune/channel_groups.h"
#include "quantizer/sample_uses.h"
#include "support/workers.h"

namespace omf {

/// Fits every dense layer behind a removed channel anew, first to last, so that from the inputs that it now gets it
/// gives the sums that it had in `original`. So each layer also makes up for what those before it could not, and one
/// that adds a residual for the error of that. `pruned` is from remove_channels() with these groups and this selection.
void refit_layers(Graph& pruned, const Graph& original, const ChannelGroups& groups, const ChannelSelection& selection,
                  const FittingSamples& samples, const Workers& workers);

}  // namespace omf
