#include "format/serialize.h"

#include <model_generated.h>

#include <unordered_map>

namespace omf {
namespace {

using flatbuffers::Offset;

class Writer {
 public:
  Segments write(const Model& model) {
    const auto programs = list(model.programs);
    const auto preprocessing = model.preprocessing ? write(*model.preprocessing) : 0;
    const auto class_names = list(model.class_names);
    const auto soc = write(model.soc);
    const auto quantization = write(model.quantization);
    const auto producer = write(model.producer);
    FinishModelBuffer(out_, CreateModel(out_, programs, preprocessing, class_names, soc, quantization, producer));
    const auto fill = [&](uint8_t* weights) {
      std::memset(weights, 0, weight_bytes_ + kSlackBytes);
      for (const auto& [bytes, offset] : offsets_) std::memcpy(weights + offset, bytes.data(), bytes.size());
    };
    return {Bytes::copy_of(out_.GetBufferPointer(), out_.GetSize()), Bytes::create(weight_bytes_ + kSlackBytes, fill)};
  }

 private:
  int64_t place(const Tensor& constant) {
    const auto [entry, is_new] = offsets_.emplace(constant.bytes().view(), weight_bytes_);
    if (is_new) weight_bytes_ += round_up(constant.type().bytes(), kAlignment);
    return entry->second;
  }

  Offset<flatbuffers::String> write(const std::string& text) { return out_.CreateSharedString(text); }

  Offset<schema::Tensor> write(const TensorSlot& slot) {
    const auto& [dtype, shape, encoding] = slot.type;
    return schema::CreateTensorDirect(out_, static_cast<uint8_t>(dtype), &shape, static_cast<uint8_t>(encoding.storage),
                                      &encoding.scales, encoding.zero_point, static_cast<bool>(slot.constant),
                                      slot.constant ? place(slot.constant) : slot.arena_offset);
  }

  Offset<schema::Operation> write(const Operation& operation) {
    const FlatOp flat = flatten(operation.op);
    const auto ints = out_.CreateVector(flat.ints);
    const auto floats = out_.CreateVector(flat.floats);
    const auto inputs = out_.CreateVector(operation.inputs);
    const auto outputs = out_.CreateVector(operation.outputs);
    const auto name = write(operation.name);
    return schema::CreateOperation(out_, flat.code, ints, floats, inputs, outputs, name, write(operation.cpu_reason));
  }

  Offset<schema::Partition> write(const Partition& part) {
    return schema::CreatePartition(out_, static_cast<uint8_t>(part.device), part.first, part.count,
                                   part.half_precision);
  }

  Offset<schema::Port> write(const Port& port) {
    return schema::CreatePort(out_, write(port.name), port.tensor, port.row_count, port.scale, port.zero_point,
                              port.moved_to ? 1 + static_cast<uint8_t>(*port.moved_to) : 0);
  }

  Offset<schema::Preprocessing> write(const Preprocessing& steps) {
    return schema::CreatePreprocessingDirect(out_, static_cast<uint8_t>(steps.color),
                                             static_cast<uint8_t>(steps.layout), static_cast<uint8_t>(steps.fit),
                                             steps.short_side, steps.pad_value, &steps.mean, &steps.deviation);
  }

  template <class Item>
  auto list(const std::vector<Item>& items) -> Offset<flatbuffers::Vector<decltype(this->write(items[0]))>> {
    std::vector<decltype(write(items[0]))> offsets;
    offsets.reserve(items.size());
    for (const Item& item : items) offsets.push_back(write(item));
    return out_.CreateVector(offsets);
  }

  Offset<flatbuffers::Vector<Offset<schema::Program>>> list(const std::vector<Program>& programs) {
    std::vector<Offset<schema::Program>> offsets;
    for (const Program& program : programs) {
      // One statement each: the order of evaluation decides the bytes.
      const auto tensors = list(program.tensors);
      const auto operations = list(program.operations);
      const auto partitions = list(program.partitions);
      const auto inputs = list(program.inputs);
      const auto outputs = list(program.outputs);
      offsets.push_back(CreateProgram(out_, tensors, operations, partitions, inputs, outputs, program.arena_bytes));
    }
    return out_.CreateVector(offsets);
  }

  flatbuffers::FlatBufferBuilder out_;
  std::unordered_map<std::string_view, int64_t> offsets_;
  int64_t weight_bytes_ = 0;
};

template <class Enum>
Enum to_enum(uint8_t stored) {
  if (stored > static_cast<uint8_t>(Enum::kLast)) unsupported("the model uses an unknown type or mode; update omforge");
  return static_cast<Enum>(stored);
}

template <class Number>
std::vector<Number> numbers(const flatbuffers::Vector<Number>* stored) {
  std::vector<Number> values(stored == nullptr ? 0 : stored->size());
  // The verifier does not check that 8-byte elements are aligned.
  if (!values.empty()) std::memcpy(values.data(), stored->Data(), values.size() * sizeof(Number));
  return values;
}

Encoding encoding_of(uint8_t storage, std::vector<float> scales, int32_t zero_point) {
  const std::vector<Encoding> known{
      {}, Encoding::half(), Encoding::uint8(1, 0), Encoding::int8(scales), Encoding::accumulator()};
  if (storage >= known.size()) unsupported("the model uses an unknown type or mode; update omforge");
  Encoding encoding = known[storage];
  encoding.scales = std::move(scales);
  encoding.zero_point = zero_point;
  return encoding;
}

class Reader {
 public:
  explicit Reader(const Bytes& weights) : weights_(weights) {}

  static std::string read(const flatbuffers::String* text) { return text == nullptr ? "" : text->str(); }

  TensorSlot read(const schema::Tensor* stored) const {
    const Encoding encoding = encoding_of(stored->storage(), numbers(stored->scales()), stored->zero_point());
    const TensorType type{to_enum<DType>(stored->dtype()), numbers(stored->shape()), encoding};
    const uint64_t offset = stored->offset();
    if (!stored->constant()) return {type, {}, static_cast<int64_t>(offset)};
    type.validate();
    require(offset % kAlignment == 0 && offset <= weights_.size() &&
                static_cast<uint64_t>(type.bytes() + kSlackBytes) <= weights_.size() - offset,
            "a constant lies outside the weights");
    return {type, Tensor(type, weights_.slice(offset, type.bytes()))};
  }

  static Operation read(const schema::Operation* stored) {
    return {unflatten({stored->code(), numbers(stored->ints()), numbers(stored->floats())}), numbers(stored->inputs()),
            numbers(stored->outputs()), read(stored->name()), read(stored->cpu_reason())};
  }

  static Partition read(const schema::Partition* stored) {
    return {to_enum<Device>(stored->device()), stored->first(), stored->count(), stored->half_precision()};
  }

  static Port read(const schema::Port* stored) {
    Port port{read(stored->name()), stored->tensor(), stored->row_count(), stored->scale(), stored->zero_point()};
    if (stored->moved_to() != 0) port.moved_to = to_enum<Layout>(stored->moved_to() - 1);
    return port;
  }

  static Preprocessing read(const schema::Preprocessing* stored) {
    return {to_enum<Color>(stored->color()),
            to_enum<Layout>(stored->layout()),
            to_enum<Fit>(stored->fit()),
            stored->short_side(),
            stored->pad_value(),
            numbers(stored->mean()),
            numbers(stored->deviation())};
  }

  Program read(const schema::Program* stored) const {
    Program program{list<TensorSlot>(stored->tensors()),   list<Operation>(stored->operations()),
                    list<Partition>(stored->partitions()), list<Port>(stored->inputs()),
                    list<Port>(stored->outputs()),         static_cast<int64_t>(stored->arena_bytes())};
    program.validate();
    return program;
  }

  template <class Item, class Stored>
  std::vector<Item> list(const flatbuffers::Vector<Offset<Stored>>* stored) const {
    std::vector<Item> items;
    if (stored == nullptr) return items;
    for (const Stored* item : *stored) items.push_back(read(item));
    return items;
  }

 private:
  const Bytes& weights_;
};

}  // namespace

Segments serialize(const Model& model) { return Writer().write(model); }

Model deserialize(const Segments& segments) {
  constexpr flatbuffers::uoffset_t kMaxDepth = 16;
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(segments.graph.size() / 4);
  flatbuffers::Verifier verifier(segments.graph.data(), segments.graph.size(), kMaxDepth, max_tables);
  require(schema::VerifyModelBuffer(verifier), "the graph is malformed");
  const schema::Model* stored = schema::GetModel(segments.graph.data());
  const Reader reader(segments.weights);
  Model model{reader.list<Program>(stored->programs()),
              std::nullopt,
              reader.list<std::string>(stored->class_names()),
              Reader::read(stored->soc()),
              Reader::read(stored->quantization()),
              Reader::read(stored->producer())};
  if (stored->preprocessing() != nullptr) model.preprocessing = Reader::read(stored->preprocessing());
  require(!model.programs.empty(), "the model has no program");
  return model;
}

}  // namespace omf
