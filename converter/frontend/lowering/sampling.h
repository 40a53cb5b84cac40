#pragma once

#include "converter/frontend/lowering/channels_first.h"

// Operators that read a picture [N, C, H, W] between its pixels. They work out where, and GridSample does the reading.

namespace omf {

struct RoiAlignArguments {
  ValueId pictures;
  ValueId boxes;            ///< [R, 4]: x1, y1, x2, y2.
  ValueId picture_indices;  ///< [R]
  int64_t height, width;    ///< Of the result, in bins.
  int64_t samples;          ///< Along each side of a bin, or 0 for one per pixel that it covers.
  float scale;              ///< From the boxes' coordinates to pixels.
  bool half_pixel;          ///< Otherwise coordinates are not shifted, and a box is at least one pixel wide.
};

/// The mean of the samples in each bin, as [R, C, height, width].
ValueId lower_roi_align(Builder& b, const RoiAlignArguments& arguments);

/// A 2-D convolution whose taps are moved by `offsets` [N, offset_groups * taps * 2, H, W], which are (y, x) in pixels,
/// and weighted by the optional `mask` [N, offset_groups * taps, H, W].
ValueId lower_deformable_convolution(ImportBuilder& b, const ChannelsFirstConvolution& convolution, ValueId offsets,
                                     ValueId mask, int64_t offset_groups);

/// The grid [N, lengths..., axes] that the affine maps `theta` [N, axes, axes + 1] make of a regular one.
ValueId lower_affine_grid(Builder& b, ValueId theta, const Shape& lengths, bool align_corners);

}  // namespace omf
