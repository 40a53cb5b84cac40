#pragma once

#include <onnx/onnx_pb.h>

namespace omf {

/// A quantized model for Huawei's ATC has AscendQuant in front of each INT8 layer, and AscendDequant behind it. This
/// rewrites those into the QuantizeLinear and DequantizeLinear that mean the same. Other graphs stay as they are.
void standardize_ascend_form(onnx::GraphProto& graph);

}  // namespace omf
