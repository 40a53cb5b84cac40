#pragma once

#include <onnx/onnx_pb.h>

#include <string>

#include "converter/frontend/load_model.h"

namespace omf::test {

/// A model from ONNX's text syntax: "(float[2] x) => (float[2] y) { y = Relu(x) }". Functions may follow the graph,
/// in the domain "local".
onnx::ModelProto onnx_model(const std::string& text, int opset = 17);
/// Adds a constant.
void add_initializer(onnx::ModelProto& model, const std::string& name, const Tensor& value);
/// Imports through a temporary file.
ImportedModel import_model(const onnx::ModelProto& model, const ImportOptions& options = {});

}  // namespace omf::test
