#pragma once

#include "converter/frontend/lowering/channels_first.h"
#include "converter/frontend/onnx/source_node.h"

// The attributes that convolutions, pools and their relatives share.

namespace omf {

struct DeclaredWindows {
  std::vector<Window> axes;
  Padding padding;

  /// With explicit padding, for spatial axes of these lengths.
  std::vector<Window> resolve(const Shape& lengths) const;
};

/// Reads auto_pad, strides, dilations and pads, and checks kernel_shape against `kernel`.
DeclaredWindows read_windows(const SourceNode& node, const Shape& kernel);
/// The size of the kernel in `weights`, which must have the rank of the node's first input.
Shape kernel_of(const SourceNode& node, ValueId weights);
/// A convolution of the node's first input.
ChannelsFirstConvolution read_convolution(const SourceNode& node, ValueId weights, ValueId bias);

}  // namespace omf
