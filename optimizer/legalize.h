#pragma once

#include "optimizer/soc.h"

namespace omf {

/// Rewrites what an NPU lacks in operators that it has, where that is equivalent. A layer or sum with an activation
/// that the NPU lacks is split from it, so that at most the activation falls back to the CPU.
void legalize(Graph& graph, const Soc& soc);

}  // namespace omf
