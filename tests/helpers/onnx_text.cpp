#include "helpers/onnx_text.h"

#include <onnx/defs/parser.h>
#include <array>

#include "helpers/files.h"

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

}  // namespace omf::test
