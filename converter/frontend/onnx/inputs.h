#pragma once

#include <onnx/onnx_pb.h>

#include "converter/frontend/inputs.h"

namespace omf {

DeclaredInput input_of(const onnx::ValueInfoProto& info);
/// Without those that have an initializer: older exporters list every weight as an input.
std::vector<DeclaredInput> inputs_of(const onnx::GraphProto& graph);

/// The type of a tensor, if its declaration leaves nothing open.
std::optional<TensorType> declared_type(const onnx::ValueInfoProto& info);

/// The type of each input, with its shape from bind_shapes().
std::vector<TensorType> bind_inputs(const std::vector<const onnx::ValueInfoProto*>& inputs, const InputShapes& given,
                                    const NamedLengths& named, const FixedInputs& fixed,
                                    std::vector<std::string>& notices);

}  // namespace omf
