#pragma once

#include "optimizer/soc.h"
#include "quantizer/plan.h"

namespace omf {

/// Where channels are equalized; see equalize.h.
enum class Equalization : uint8_t {
  kWhereNeeded,  ///< Only in tensors that one scale cannot serve.
  kEverywhere,   ///< Wherever the predicted noise falls.
};

/// Chooses by how much to widen each channel of each tensor. Gains of 1 are left out.
ChannelGains choose_gains(const Graph& graph, const Statistics& statistics, Equalization equalization, const Soc& soc);

}  // namespace omf
