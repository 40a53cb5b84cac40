#pragma once

#include "runtime-lite/kernels/kernel.h"

namespace omf {

/// Requires geometry.depthwise().
Kernel make_depthwise_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup);

}  // namespace omf
