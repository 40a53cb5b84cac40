#include "converter/export/mindspore_writer.h"

#include <numeric>

#include "converter/export/formats.h"

namespace omf::ms {

ElementType element_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return ElementType::Float32;
    case DType::kFloat16:
      return ElementType::Float16;
    case DType::kInt8:
      return ElementType::Int8;
    case DType::kUint8:
      return ElementType::Uint8;
    case DType::kBool:
      return ElementType::Bool;
    case DType::kInt32:
    case DType::kInt64:
      return ElementType::Int32;
  }
  internal_error("unknown element type");
}

Writer::Id Writer::add_tensor(const TensorType& type) {
  TensorT& tensor = *model_.tensors.emplace_back(std::make_unique<TensorT>());
  tensor.role = Role::Computed;
  tensor.type = type.is_quantized() ? ElementType::Int8 : element_type(type.stored_dtype());
  tensor.dims.assign(type.shape.begin(), type.shape.end());
  tensor.format = Format::Nhwc;
  tensor.name = cat(label_, "/tensor", types_.size());
  for (const float scale : type.encoding.scales) {
    QuantParamT& parameters = *tensor.quantization.emplace_back(std::make_unique<QuantParamT>());
    parameters.scale = scale;
    parameters.zero_point = type.is_quantized() ? type.encoding.zero_point - kInt8LevelShift : 0;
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
  model_.tensors.back()->role = Role::Constant;
  model_.tensors.back()->data.assign(stored.data<uint8_t>(), stored.data<uint8_t>() + stored.type().bytes());
  return id;
}

Writer::Id Writer::add_node(OperatorUnion op, const std::vector<Id>& inputs, const TensorType& result) {
  NodeT& node = *model_.nodes.emplace_back(std::make_unique<NodeT>());
  node.name = cat(label_, "/node", model_.nodes.size());
  if (result.is_quantized() && op.type != Operator::QuantCast) node.quantization = Quantization::Full;
  node.primitive = std::make_unique<PrimitiveT>();
  node.primitive->value = std::move(op);
  node.inputs = inputs;
  node.outputs = {add_tensor(result)};
  return node.outputs[0];
}

Writer::Id Writer::encoded(Id id, const Encoding& encoding) {
  if (type(id).encoding == encoding) return id;
  const auto cast = [&](Id from, const Encoding& to) {
    const auto code = [](const Encoding& of) {
      return static_cast<int64_t>(of.plain() ? ElementType::Float32 : ElementType::Int8);
    };
    QuantCastT table;
    table.from = code(type(from).encoding);
    table.to = code(to);
    return add(Operator::QuantCast, {from}, {.dtype = DType::kFloat32, .shape = type(from).shape, .encoding = to},
               table);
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

  // FlatBuffers aborts beyond 2 GiB, and its buffer grows by half at a time.
  constexpr int64_t kMostBytes = INT32_MAX / 2;
  constexpr int64_t kBytesPerDescription = 256;
  int64_t bytes = 0;
  for (const auto& tensor : model_.tensors) bytes += std::ssize(tensor->data) + kBytesPerDescription;
  require(bytes < kMostBytes, "the model is too large for a .ms file; quantize it");
  flatbuffers::FlatBufferBuilder builder;
  FinishModelBuffer(builder, Model::Pack(builder, &model_));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

}  // namespace omf::ms
