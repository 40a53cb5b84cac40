#pragma once

#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {

/// Whether a layer is a float 3x3 convolution that is large enough to repay Winograd's transforms.
bool suits_winograd(const LayerGeometry& geometry, const KernelSetup& setup);
Kernel make_winograd_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup);

}  // namespace omf
