#pragma once

#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {

/// Requires Layer::is_dynamic().
Kernel make_dynamic_layer_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup);

}  // namespace omf
