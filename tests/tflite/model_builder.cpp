#include "tflite/model_builder.h"

#include <map>

#include "helpers/files.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"

namespace omf::test {

uint32_t TfliteBuilder::buffer(std::string_view data) {
  if (data.empty()) return 0;
  buffers_.push_back(
      tfl::CreateBuffer(out, out.CreateVector(reinterpret_cast<const uint8_t*>(data.data()), data.size())));
  return buffers_.size() - 1;
}

TfliteBuilder::Id TfliteBuilder::tensor(const TensorSpec& spec, std::string_view data) {
  const std::vector<int64_t> zero_points(spec.scales.size(), spec.zero_point);
  const auto quantization = tfl::CreateQuantizationDirect(out, &spec.scales, &zero_points);
  const std::string name = spec.name.empty() ? cat("t", tensors_.size()) : spec.name;
  tensors_.push_back(
      tfl::CreateTensorDirect(out, &spec.shape, spec.type, buffer(data), name.c_str(), quantization, spec.is_variable));
  return static_cast<Id>(tensors_.size() - 1);
}

TfliteBuilder::Id TfliteBuilder::constant(const Tensor& values, const std::vector<float>& scales, int64_t zero_point) {
  const std::map<DType, tfl::ElementType> types{{DType::kFloat32, tfl::ElementType::Float32},
                                                {DType::kInt8, tfl::ElementType::Int8},
                                                {DType::kUint8, tfl::ElementType::Uint8},
                                                {DType::kInt32, tfl::ElementType::Int32}};
  return tensor({.shape = {values.shape().begin(), values.shape().end()},
                 .type = types.at(values.type().dtype),
                 .scales = scales,
                 .zero_point = zero_point},
                values.bytes().view());
}

TfliteBuilder::Ids TfliteBuilder::tensors(const std::vector<TensorSpec>& specs) {
  Ids ids;
  ids.reserve(specs.size());
  for (const TensorSpec& spec : specs) ids.push_back(tensor(spec));
  return ids;
}

TfliteBuilder::Id TfliteBuilder::op(tfl::Builtin code, const Ids& inputs, const std::vector<TensorSpec>& results,
                                    tfl::Options kind, flatbuffers::Offset<void> options) {
  const Ids outputs = tensors(results);
  operators_.push_back(tfl::CreateOperatorDirect(out, kinds_.size(), &inputs, &outputs, kind, options));
  kinds_.push_back(tfl::CreateOperatorKind(out, 0, 0, 1, code));
  return outputs.empty() ? kAbsent : outputs.front();
}

TfliteBuilder::Id TfliteBuilder::custom(const std::string& name, const Ids& inputs, size_t results,
                                        const std::vector<uint8_t>& options) {
  const Ids outputs = tensors(std::vector<TensorSpec>(results));
  operators_.push_back(
      tfl::CreateOperatorDirect(out, kinds_.size(), &inputs, &outputs, tfl::Options::NONE, 0, &options));
  kinds_.push_back(tfl::CreateOperatorKindDirect(out, static_cast<int8_t>(tfl::Builtin::CUSTOM), name.c_str()));
  return outputs.front();
}

void TfliteBuilder::end_subgraph(const Ids& outputs, const std::string& key) {
  if (!key.empty()) {
    const List<tfl::Alias> x{tfl::CreateAliasDirect(out, "x", inputs_.front())};
    const List<tfl::Alias> y{tfl::CreateAliasDirect(out, "y", outputs.front())};
    signatures_.push_back(tfl::CreateSignatureDirect(out, &x, &y, key.c_str(), subgraphs_.size()));
  }
  subgraphs_.push_back(tfl::CreateSubgraphDirect(out, &tensors_, &inputs_, &outputs, &operators_));
  tensors_.clear();
  inputs_.clear();
  operators_.clear();
}

void TfliteBuilder::attach(const std::string& name, std::string_view data) {
  attachments_.push_back(tfl::CreateAttachmentDirect(out, name.c_str(), buffer(data)));
}

std::string TfliteBuilder::finish(const Ids& outputs, const std::string& key) {
  end_subgraph(outputs, key);
  tfl::FinishModelBuffer(
      out, tfl::CreateModelDirect(out, 3, &kinds_, &subgraphs_, "test", &buffers_, &attachments_, &signatures_));
  return {reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()};
}

ImportedModel import_tflite_file(const std::string& file, const ImportOptions& options) {
  const TempFolder folder;
  return load_model(folder.write("model.tflite", file), options);
}

Program tflite_program(const std::string& file, const ImportOptions& options) {
  Graph graph = import_tflite_file(file, options).graph;
  optimize(graph);
  return lower(graph).program;
}

}  // namespace omf::test
