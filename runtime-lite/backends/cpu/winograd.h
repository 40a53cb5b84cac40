#pragma once

#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {

/// Whether a layer is a float 3x3 convolution that is large enough to repay Winograd's transforms.
bool suits_winograd(const LayerGeometry& geometry, const TensorType& input);
/// Each 3x3 window of weights is kept as its 4x4 transform.
constexpr int64_t winograd_weight_bytes(int64_t float_bytes) { return float_bytes / 9 * 16; }
Kernel make_winograd_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup);

}  // namespace omf
