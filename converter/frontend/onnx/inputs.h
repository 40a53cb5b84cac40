#pragma once

#include <onnx/onnx_pb.h>

#include "converter/frontend/onnx/import.h"

namespace omf {

/// The type of a tensor, if its declaration leaves nothing open.
std::optional<TensorType> declared_type(const onnx::ValueInfoProto& info);

/// The type of each input, with open dimensions bound by `shapes`. An open batch dimension becomes 1, with a notice.
Types bind_inputs(const std::vector<const onnx::ValueInfoProto*>& inputs, const InputShapes& shapes,
                  std::vector<std::string>& notices);

}  // namespace omf
