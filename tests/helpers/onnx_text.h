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

/// The elements of each input or output, in row-major order.
using PortValues = std::vector<std::vector<float>>;

/// Imports, optimizes and runs a model. The values are cast to and from the types of its ports.
PortValues run_model(const onnx::ModelProto& model, const PortValues& inputs, const ImportOptions& options = {});

/// A model with its known answer.
struct OnnxExample {
  std::string text;
  PortValues inputs, outputs;
  int opset = 27;
};

/// Empty if every example gives its outputs, and otherwise what the first that does not gave.
std::string failed_example(const std::vector<OnnxExample>& examples);

}  // namespace omf::test
