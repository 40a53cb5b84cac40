#pragma once

#include "calibration/labels/label.h"

namespace omf {

/// The class of a pixel that is left out of the metric.
constexpr int32_t kUnlabelledPixel = -1;

/// Decodes a mask picture, at its own size. `class_count` is the model's, or 0 if that is not known.
ClassMask read_mask_label(const MaskLabel& label, int64_t class_count);

}  // namespace omf
