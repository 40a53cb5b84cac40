#pragma once

#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/lowering/windows.h"

namespace omf {

struct ConvolutionArguments {
  ValueId input;           ///< NHWC.
  ValueId weights;         ///< Constant [O, kH, kW, I / groups].
  ValueId bias = kAbsent;  ///< One value per output channel. It may be computed at run time.
  Windows windows;
  int64_t groups = 1;
};

// Both give NHWC.
ValueId lower_convolution(ImportBuilder& b, const ConvolutionArguments& arguments);
ValueId lower_transposed_convolution(ImportBuilder& b, const ConvolutionArguments& arguments,
                                     const TransposedExtent& height, const TransposedExtent& width);

/// `input` is [..., I], and `weights` are constant [O, I].
ValueId lower_fully_connected(ImportBuilder& b, ValueId input, ValueId weights, ValueId bias = kAbsent);

/// NumPy's matmul. A constant right-hand matrix makes it a FullyConnected, which can be quantized.
ValueId lower_matmul(ImportBuilder& b, ValueId left, ValueId right);

}  // namespace omf
