#pragma once

#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {

/// Requires geometry.depthwise().
Kernel make_depthwise_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup);

}  // namespace omf
