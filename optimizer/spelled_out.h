#pragma once

#include <vector>

#include "optimizer/builder.h"

namespace omf {

/// Adds the steps of spell_attention() for an Attention, and gives the result of the last, which is always a node of
/// its own unless all operands are constant.
ValueId spell_out_attention(Builder& builder, const Node& attention);

}  // namespace omf
