#pragma once

#include <vector>

#include "format/ops/layers.h"
#include "quantizer/fitting/linear_algebra.h"

/// Observations of a layer's input, as rows of a matrix. A patch is the vector of inputs that one pixel of a layer's
/// result is computed from.
namespace omf {

/// Which of a sample's `pixels` to observe, so that `samples` of them give enough rows to fit `inputs` weights to: one
/// at random from each stretch of pixels. The same arguments give the same pixels.
std::vector<int64_t> draw_pixels(int64_t pixels, int64_t inputs, size_t sample, size_t samples);

/// The channels of some pixels of a float tensor.
RowMatrix pixel_rows(const float* values, int64_t channels, const std::vector<int64_t>& pixels);

/// The patches of some output pixels of a layer that is neither grouped nor transposed.
RowMatrix patch_rows(const LayerGeometry& geometry, const float* input, const std::vector<int64_t>& pixels);

}  // namespace omf
