#include "converter/export/tflite_writer.h"

#include <algorithm>

#include "converter/export/formats.h"

namespace omf::litert {
namespace {

schema::ElementType element_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return schema::ElementType::Float32;
    case DType::kFloat16:
      return schema::ElementType::Float16;
    case DType::kInt8:
      return schema::ElementType::Int8;
    case DType::kUint8:
      return schema::ElementType::Uint8;
    case DType::kInt32:
      return schema::ElementType::Int32;
    case DType::kInt64:
      return schema::ElementType::Int64;
    case DType::kBool:
      return schema::ElementType::Bool;
  }
  internal_error("unknown element type");
}

/// LiteRT only checks that it has a kernel of this version, and each kernel serves all of its own. The first version
/// of BROADCAST_TO was withdrawn.
int32_t version_of(Builtin code) { return code == Builtin::BROADCAST_TO ? 2 : 1; }

}  // namespace

FileType FileType::of(const TensorType& type) {
  if (!type.is_quantized()) return {.dtype = type.dtype, .shape = type.shape};
  return {.dtype = DType::kInt8,
          .shape = type.shape,
          .scales = type.encoding.scales,
          .zero_point = type.encoding.zero_point - kInt8LevelShift};
}

Writer::Id Writer::add_tensor(const FileType& type) {
  tensors_.push_back({.type = type, .name = cat(label_, "/tensor", tensors_.size())});
  return static_cast<Id>(tensors_.size() - 1);
}

Writer::Id Writer::input(const std::string& name, const FileType& type) {
  inputs_.push_back(add_tensor(type));
  tensors_.back().name = name;
  return inputs_.back();
}

void Writer::output(const std::string& name, Id id) {
  label(name);
  // An input, a constant or another output has its name already.
  if (!tensors_[id].is_computed) id = add(Builtin::RESHAPE, {id, ints(shape(id))}, type(id));
  tensors_[id].name = name;
  tensors_[id].is_computed = false;
  outputs_.push_back(id);
}

Writer::Id Writer::constant(const FileType& type, const Bytes& data) {
  const Id id = add_tensor(type);
  tensors_.back().data = data;
  return id;
}

Writer::Id Writer::constant(const Tensor& tensor) {
  if (!tensor.type().is_quantized()) return constant(FileType::of(tensor.type()), tensor.bytes());
  const auto shift_levels = [&](uint8_t* out) {
    const auto* levels = tensor.data<uint8_t>();
    std::transform(levels, levels + tensor.elements(), out, [](uint8_t level) { return level - kInt8LevelShift; });
  };
  return constant(FileType::of(tensor.type()), Bytes::create(tensor.elements(), shift_levels));
}

std::vector<Writer::Id> Writer::add_all(Builtin code, const std::vector<Id>& inputs,
                                        const std::vector<FileType>& results, const Options& options) {
  FileOperator op{.code = code, .inputs = inputs, .options = options};
  for (const FileType& result : results) {
    op.outputs.push_back(add_tensor(result));
    tensors_.back().is_computed = true;
  }
  return operators_.emplace_back(std::move(op)).outputs;
}

Writer::Id Writer::reshape(Id x, const Shape& shape) {
  return this->shape(x) == shape ? x : add(Builtin::RESHAPE, {x, ints(shape)}, type(x).with_shape(shape));
}

Writer::Id Writer::cast(Id x, DType dtype) {
  return type(x).dtype == dtype ? x : add(Builtin::CAST, {x}, {.dtype = dtype, .shape = shape(x)});
}

Writer::Id Writer::converted(Id x, const FileType& wanted) {
  const FileType result = wanted.with_shape(shape(x));
  if (type(x) == result) return x;
  if (!result.scales.empty()) return add(Builtin::QUANTIZE, {x}, result);
  if (!dequantized_.contains(x)) dequantized_[x] = add(Builtin::DEQUANTIZE, {x}, result);
  return dequantized_.at(x);
}

void Writer::set_levels(Id x, float scale, int32_t zero_point) {
  FileType& known = tensors_[x].type;
  if (!known.scales.empty() && (known.scales != std::vector{scale} || known.zero_point != zero_point)) {
    unsupported("an integer tensor with two different scales has no mapping to TFLite");
  }
  known.scales = {scale};
  known.zero_point = zero_point;
}

void Writer::remove_unused() {
  std::vector<bool> is_used(tensors_.size());
  const auto use = [&](const std::vector<Id>& ids) {
    for (const Id id : ids) is_used[id] = true;
  };
  use(inputs_);
  use(outputs_);
  std::vector<FileOperator> live;
  for (auto op = operators_.rbegin(); op != operators_.rend(); ++op) {
    if (std::ranges::none_of(op->outputs, [&](Id id) { return is_used[id]; })) continue;
    use(op->inputs);
    use(op->outputs);
    live.push_back(*op);
  }
  operators_.assign(live.rbegin(), live.rend());

  std::deque<FileTensor> kept;
  std::vector<Id> new_ids;
  for (const FileTensor& tensor : tensors_) {
    new_ids.push_back(static_cast<Id>(kept.size()));
    if (is_used[new_ids.size() - 1]) kept.push_back(tensor);
  }
  tensors_ = std::move(kept);
  const auto renumber = [&](std::vector<Id>& ids) {
    for (Id& id : ids) id = new_ids[id];
  };
  renumber(inputs_);
  renumber(outputs_);
  for (FileOperator& op : operators_) {
    renumber(op.inputs);
    renumber(op.outputs);
  }
}

flatbuffers::Offset<schema::Tensor> Writer::write_tensor(const FileTensor& tensor, Offsets<schema::Buffer>& buffers) {
  uint32_t buffer = 0;
  if (tensor.data.size() > 0) {
    const auto [entry, is_new] = buffer_of_data_.emplace(tensor.data.view(), buffers.size());
    buffer = entry->second;
    if (is_new) {
      // FlatBuffers aborts beyond 2 GiB, and its buffer grows by half at a time.
      require(buffer_.GetSize() + tensor.data.size() < INT32_MAX / 2,
              "the model is too large for a .tflite file; quantize it");
      constexpr size_t kDataAlignment =
          16;  // Microcontrollers run from the file, and their kernels load whole vectors.
      buffer_.ForceVectorAlignment(tensor.data.size(), 1, kDataAlignment);
      buffers.push_back(schema::CreateBuffer(buffer_, buffer_.CreateVector(tensor.data.data(), tensor.data.size())));
    }
  }
  const FileType& type = tensor.type;
  flatbuffers::Offset<schema::Quantization> quantization;
  if (!type.scales.empty()) {
    const std::vector<int64_t> zero_points(type.scales.size(), type.zero_point);
    quantization = schema::CreateQuantizationDirect(buffer_, &type.scales, &zero_points, 0, type.axis);
  }
  const std::vector<int32_t> dimensions(type.shape.begin(), type.shape.end());
  std::vector<int32_t> open_shape = dimensions;
  if (tensor.rows_vary) open_shape.front() = -1;
  return schema::CreateTensorDirect(buffer_, &dimensions, element_type(type.dtype), buffer, tensor.name.c_str(),
                                    quantization, /*is_variable=*/false, /*sparsity=*/0,
                                    tensor.rows_vary ? &open_shape : nullptr,
                                    /*has_rank=*/true);
}

flatbuffers::Offset<schema::Signature> Writer::write_signature() {
  const auto aliases = [&](const std::vector<Id>& ports) {
    Offsets<schema::Alias> list;
    list.reserve(ports.size());
    for (const Id id : ports) list.push_back(schema::CreateAliasDirect(buffer_, tensors_[id].name.c_str(), id));
    return list;
  };
  const Offsets<schema::Alias> inputs = aliases(inputs_);
  const Offsets<schema::Alias> outputs = aliases(outputs_);
  return schema::CreateSignatureDirect(buffer_, &inputs, &outputs, "serving_default");
}

std::string Writer::finish(const std::string& notes) {
  remove_unused();
  Offsets<schema::Buffer> buffers{schema::CreateBuffer(buffer_)};  // The first is for all that has no data.
  Offsets<schema::Tensor> tensors;
  for (const FileTensor& tensor : tensors_) tensors.push_back(write_tensor(tensor, buffers));

  std::map<Builtin, uint32_t> kind_of_code;
  Offsets<schema::OperatorKind> kinds;
  Offsets<schema::Operator> operators;
  for (const FileOperator& op : operators_) {
    const auto [kind, is_new] = kind_of_code.emplace(op.code, kinds.size());
    if (is_new) {
      const auto short_code = static_cast<int8_t>(std::min<int32_t>(static_cast<int32_t>(op.code), INT8_MAX));
      kinds.push_back(schema::CreateOperatorKind(buffer_, short_code, 0, version_of(op.code), op.code));
    }
    operators.push_back(schema::CreateOperatorDirect(buffer_, kind->second, &op.inputs, &op.outputs, op.options.kind,
                                                     op.options.table));
  }
  const Offsets<schema::Subgraph> subgraphs{
      schema::CreateSubgraphDirect(buffer_, &tensors, &inputs_, &outputs_, &operators, "main")};
  const Offsets<schema::Signature> signatures{write_signature()};
  const Offsets<schema::Attachment> attachments{schema::CreateAttachmentDirect(buffer_, kNotesName, buffers.size())};
  const std::vector<uint8_t> note_bytes(notes.begin(), notes.end());
  buffers.push_back(schema::CreateBuffer(buffer_, buffer_.CreateVector(note_bytes)));
  constexpr uint32_t kSchemaVersion = 3;
  FinishModelBuffer(buffer_,
                    schema::CreateModelDirect(buffer_, kSchemaVersion, &kinds, &subgraphs, "omforge " OMFORGE_VERSION,
                                              &buffers, &attachments, &signatures));
  return {reinterpret_cast<const char*>(buffer_.GetBufferPointer()), buffer_.GetSize()};
}

}  // namespace omf::litert
