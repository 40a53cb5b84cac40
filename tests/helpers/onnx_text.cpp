#include "helpers/onnx_text.h"

#include <onnx/defs/parser.h>
#include <array>

#include "helpers/files.h"
#include "helpers/graphs.h"
#include "optimizer/optimize.h"

namespace omf::test {

onnx::ModelProto onnx_model(const std::string& text, int opset) {
  const std::string whole = cat(R"(<ir_version: 8, opset_import: ["" : )", opset, R"(, "local" : 1]> graph )", text);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole.c_str());
  if (!status.IsOK()) throw std::invalid_argument(status.ErrorMessage());
  return model;
}

void add_initializer(onnx::ModelProto& model, const std::string& name, const Tensor& value) {
  using Proto = onnx::TensorProto;
  constexpr std::array kTypes{Proto::FLOAT, Proto::FLOAT16, Proto::INT8, Proto::UINT8,
                              Proto::INT32, Proto::INT64,   Proto::BOOL};
  Proto& tensor = *model.mutable_graph()->add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(kTypes.at(static_cast<size_t>(value.type().dtype)));
  for (const int64_t dim : value.shape()) tensor.add_dims(dim);
  tensor.set_raw_data(std::string(value.bytes().view()));
}

ImportedModel import_model(const onnx::ModelProto& model, const ImportOptions& options) {
  const TempFolder folder;
  return load_model(folder.write("model.onnx", model.SerializeAsString()), options);
}

PortValues run_model(const onnx::ModelProto& model, const PortValues& inputs, const ImportOptions& options) {
  Graph graph = import_model(model, options).graph;
  optimize(graph);
  std::vector<Tensor> tensors;
  for (const TensorType& type : graph.input_types()) {
    const Tensor values = Tensor::of_floats(type.shape, inputs.at(tensors.size()));
    tensors.emplace_back(type, Bytes::create(type.bytes(), [&](uint8_t* out) {
                           cast_elements(DType::kFloat32, values.data<float>(), type.dtype, out, type.elements());
                         }));
  }
  PortValues outputs;
  for (const Tensor& output : run_graph(graph, tensors)) outputs.push_back(output.to_floats());
  return outputs;
}

std::string failed_example(const std::vector<OnnxExample>& examples) {
  const auto as_tensor = [](const std::vector<float>& values) {
    return Tensor::of_floats({std::ssize(values)}, values);
  };
  for (const OnnxExample& example : examples) {
    const PortValues outputs =
        with_context(example.text, [&] { return run_model(onnx_model(example.text, example.opset), example.inputs); });
    if (outputs.size() != example.outputs.size()) return cat(example.text, ": another number of outputs");
    for (size_t index = 0; index < outputs.size(); ++index) {
      const std::string fault = mismatch(as_tensor(outputs[index]), as_tensor(example.outputs[index]));
      if (!fault.empty()) return cat(example.text, ": output ", index, ": ", fault);
    }
  }
  return "";
}

}  // namespace omf::test
