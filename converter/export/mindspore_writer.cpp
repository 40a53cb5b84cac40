#include "converter/export/mindspore_writer.h"

#include <algorithm>
#include <numeric>

#include "converter/export/formats.h"

namespace omf::ms {
namespace {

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
      return ElementType::Int32;
    case DType::kInt64:
      return ElementType::Int64;
  }
  internal_error("unknown element type");
}

}  // namespace

TensorType held_type(TensorType type) {
  if (type.dtype == DType::kInt64 || type.dtype == DType::kBool) type.dtype = DType::kInt32;
  return type;
}

Writer::Id Writer::add_tensor(const TensorType& type) {
  TensorT& tensor = *model_.tensors.emplace_back(std::make_unique<TensorT>());
  tensor.role = Role::Computed;
  tensor.type = type.is_quantized() ? ElementType::Int8 : element_type(type.stored_dtype());
  tensor.dims.assign(type.shape.begin(), type.shape.end());
  if (type.shape.empty()) tensor.dims = {1};
  tensor.format = Format::Nhwc;
  tensor.name = cat("#", types_.size());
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
  label(name);
  model_.inputs.push_back(add_tensor(type));
  model_.tensors.back()->name = name;
  return cast(model_.inputs.back(), held_type(type).dtype);
}

void Writer::output(const std::string& name, Id id, DType dtype) {
  label(name);
  // A node of its own, since an output may not be an input, a constant or another output.
  id = add(Operator::Reshape, {id, ints(shape(id).empty() ? Shape{1} : shape(id))}, type(id));
  if (dtype == DType::kBool) id = cast(cast(id, DType::kFloat32), dtype);  // There is no cast from int32 to bool.
  model_.outputs.push_back(id);
  model_.tensors[id]->name = name;
}

Writer::Id Writer::constant(const omf::Tensor& tensor) {
  if (held_type(tensor.type()) != tensor.type()) {
    std::vector<int64_t> values = tensor.to_ints();
    for (int64_t& value : values) value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX);
    return constant(omf::Tensor::of_ints(tensor.shape(), values, DType::kInt32));
  }
  const Bytes& bytes = tensor.bytes();
  const auto [first, last] = constants_.equal_range(bytes.view());
  const auto known = std::find_if(first, last, [&](const auto& entry) { return type(entry.second) == tensor.type(); });
  if (known != last) return known->second;

  const Id id = add_tensor(tensor.type());
  TensorT& written = *model_.tensors.back();
  written.role = Role::Constant;
  written.data.assign(bytes.data(), bytes.data() + bytes.size());
  constants_.emplace(std::string_view(reinterpret_cast<const char*>(written.data.data()), written.data.size()), id);
  return id;
}

std::vector<Writer::Id> Writer::add_node(OperatorUnion op, const std::vector<Id>& inputs, const Types& results) {
  NodeT& node = *model_.nodes.emplace_back(std::make_unique<NodeT>());
  node.name = cat(label_, "#", model_.nodes.size());
  // Such weights are made floats at load.
  if (std::ranges::any_of(inputs, [&](Id id) { return type(id).encoding.is_int8(); }))
    node.quantization = Quantization::Weights;
  if (results.front().is_quantized() && op.type != Operator::QuantCast) node.quantization = Quantization::Full;
  node.primitive = std::make_unique<PrimitiveT>();
  node.primitive->value = std::move(op);
  node.inputs = inputs;
  for (const TensorType& result : results) node.outputs.push_back(add_tensor(result));
  return node.outputs;
}

Writer::Id Writer::reshape(Id x, const Shape& shape) {
  if (type(x).shape == shape) return x;
  return add(Operator::Reshape, {x, ints(shape.empty() ? Shape{1} : shape)}, type(x).with_shape(shape));
}

Writer::Id Writer::cast(Id x, DType dtype) {
  if (type(x).dtype == dtype) return x;
  return add(Operator::Cast, {x, ints({static_cast<int64_t>(element_type(dtype))})},
             {.dtype = dtype, .shape = shape(x)});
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

void Writer::remove_unused() {
  std::vector<bool> is_used(model_.tensors.size());
  const auto use = [&](const std::vector<Id>& ids) {
    for (const Id id : ids) is_used[id] = true;
  };
  use(model_.inputs);
  use(model_.outputs);
  for (auto node = model_.nodes.rbegin(); node != model_.nodes.rend(); ++node) {
    if (std::ranges::none_of((*node)->outputs, [&](Id id) { return static_cast<bool>(is_used[id]); })) {
      node->reset();
      continue;
    }
    use((*node)->inputs);
    use((*node)->outputs);
  }
  std::erase(model_.nodes, nullptr);

  std::vector<Id> new_ids;
  Id kept = 0;
  for (size_t id = 0; id < is_used.size(); ++id) {
    new_ids.push_back(is_used[id] ? kept++ : 0);
    if (!is_used[id]) model_.tensors[id].reset();
  }
  std::erase(model_.tensors, nullptr);
  const auto renumber = [&](std::vector<Id>& ids) {
    for (Id& id : ids) id = new_ids[id];
  };
  renumber(model_.inputs);
  renumber(model_.outputs);
  for (const auto& node : model_.nodes) {
    renumber(node->inputs);
    renumber(node->outputs);
  }
}

std::string Writer::finish() {
  remove_unused();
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
