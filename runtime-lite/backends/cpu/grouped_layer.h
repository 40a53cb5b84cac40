#pragma once

#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {

/// For a layer whose weights are packed, and are its packable_operand().
Kernel make_grouped_layer_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup);

}  // namespace omf
