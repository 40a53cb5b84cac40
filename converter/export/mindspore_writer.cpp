#include "converter/export/mindspore_writer.h"

#include <array>
#include <numeric>

namespace omf::ms {
namespace {

constexpr int kConstant = 0, kComputed = 2;
constexpr int kFullyQuantized = 5;

}  // namespace

int type_code(DType dtype) {
  constexpr std::array kCodes{43, 42, 32, 37, 34, 34, 30};
  return kCodes.at(static_cast<size_t>(dtype));
}

Writer::Id Writer::add_tensor(const TensorType& type) {
  TensorT& tensor = *model_.tensors.emplace_back(std::make_unique<TensorT>());
  const Storage storage = type.encoding.storage;
  tensor.role = kComputed;
  tensor.type = type_code(storage == Storage::kPlain         ? type.dtype
                          : storage == Storage::kAccumulator ? DType::kInt32
                                                             : DType::kInt8);
  tensor.dims.assign(type.shape.begin(), type.shape.end());
  tensor.format = kNhwc;
  tensor.name = cat(label_, "/tensor", types_.size());
  for (const float scale : type.encoding.scales) {
    QuantParamT& parameters = *tensor.quantization.emplace_back(std::make_unique<QuantParamT>());
    parameters.scale = scale;
    parameters.zero_point = type.is_quantized() ? type.encoding.zero_point - 128 : 0;
    parameters.narrow_range = !type.is_quantized();
    parameters.initialized = true;
  }
  types_.push_back(type);
  return types_.size() - 1;
}

Writer::Id Writer::input(const std::string& name, const TensorType& type) {
  if (type.dtype == DType::kInt64)
    unsupported("input '", name, "' is int64, and MindSpore Lite computes on int32; export the model with that");
  model_.inputs.push_back(add_tensor(type));
  model_.tensors.back()->name = name;
  return model_.inputs.back();
}

void Writer::output(const std::string& name, Id id) {
  label(name);
  // A node of its own, since an output may not be an input, a constant or another output.
  model_.outputs.push_back(add(Operator::Reshape, {id, ints(type(id).shape)}, type(id)));
  model_.tensors.back()->name = name;
}

Writer::Id Writer::constant(const omf::Tensor& tensor) {
  const omf::Tensor stored = tensor.type().dtype == DType::kInt64
                                 ? omf::Tensor::of_ints(tensor.shape(), tensor.to_ints(), DType::kInt32)
                                 : tensor;
  const Id id = add_tensor(stored.type());
  model_.tensors.back()->role = kConstant;
  model_.tensors.back()->data.assign(stored.data<uint8_t>(), stored.data<uint8_t>() + stored.type().bytes());
  return id;
}

Writer::Id Writer::add_node(OperatorUnion op, const std::vector<Id>& inputs, const TensorType& result) {
  NodeT& node = *model_.nodes.emplace_back(std::make_unique<NodeT>());
  node.name = cat(label_, "/node", model_.nodes.size());
  if (result.is_quantized() && op.type != Operator::QuantCast) node.quantization = kFullyQuantized;
  node.primitive = std::make_unique<PrimitiveT>();
  node.primitive->value = std::move(op);
  node.inputs = inputs;
  node.outputs = {add_tensor(result)};
  return node.outputs[0];
}

Writer::Id Writer::encoded(Id id, const Encoding& encoding) {
  if (type(id).encoding == encoding) return id;
  const auto cast = [&](Id from, const Encoding& to) {
    const auto code = [](const Encoding& of) { return type_code(of.plain() ? DType::kFloat32 : DType::kInt8); };
    QuantCastT table;
    table.from = code(type(from).encoding);
    table.to = code(to);
    return add(Operator::QuantCast, {from}, {DType::kFloat32, type(from).shape, to}, table);
  };
  if (type(id).is_quantized() && !dequantized_.contains(id)) dequantized_[id] = cast(id, {});
  const Id floats = type(id).is_quantized() ? dequantized_[id] : id;
  return encoding.plain() ? floats : cast(floats, encoding);
}

std::string Writer::finish() {
  SubgraphT& main = *model_.subgraphs.emplace_back(std::make_unique<SubgraphT>());
  main.name = model_.name = "model";
  main.inputs = model_.inputs;
  main.outputs = model_.outputs;
  main.nodes.resize(model_.nodes.size());
  main.tensors.resize(model_.tensors.size());
  std::iota(main.nodes.begin(), main.nodes.end(), 0);
  std::iota(main.tensors.begin(), main.tensors.end(), 0);
  model_.version = "MindSpore Lite 2.0.0";  // The loader takes anything below 1.3.0 for an older format.

  int64_t bytes = 0;
  for (const auto& tensor : model_.tensors) bytes += std::ssize(tensor->data) + 256;
  require(bytes < INT32_MAX / 2, "the model is too large for a .ms file; quantize it");
  flatbuffers::FlatBufferBuilder builder;
  FinishModelBuffer(builder, Model::Pack(builder, &model_));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

}  // namespace omf::ms
