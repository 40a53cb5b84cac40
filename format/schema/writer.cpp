#include <unordered_map>

#include "format/schema/attributes.h"
#include "format/serialize.h"

namespace omf {
namespace {

using flatbuffers::Offset;

/// The schema's value for one of our enums, which lists the same values in the same order.
template <class SchemaEnum, class Enum>
SchemaEnum in_schema(Enum value) {
  static_assert(static_cast<int>(SchemaEnum::MAX) == static_cast<int>(Enum::kLast));
  return static_cast<SchemaEnum>(value);
}

/// Each part is written in a statement of its own, since the order of evaluation decides the bytes.
class ModelWriter {
 public:
  Segments write_model(const Model& model) {
    FinishModelBuffer(out_, write(model));
    return {Bytes::copy_of(out_.GetBufferPointer(), out_.GetSize()), weights()};
  }

  flatbuffers::Offset<schema::Model> write(const Model& model) {
    const auto programs = list<schema::Program>(model.programs);
    const auto preprocessing = model.preprocessing ? write(*model.preprocessing) : 0;
    const auto class_names = list<flatbuffers::String>(model.class_names);
    const auto soc = write(model.soc);
    const auto quantization = write(model.quantization);
    const auto producer = write(model.producer);
    const auto task = write(model.task);
    const auto postprocess = write(model.postprocess);
    const auto heads = list<schema::Program>(model.heads);
    const auto bodies = bodies_.empty() ? 0 : out_.CreateVector(bodies_);
    const auto sound = model.sound ? write(*model.sound) : 0;
    bodies_.clear();  // Each precision numbers its own.
    const auto chip = model.chip.empty() ? 0 : write(model.chip);
    const auto sum_levels = model.sum_levels.empty() ? 0 : list<schema::SumLevels>(model.sum_levels);
    const auto alternatives = model.alternatives.empty() ? 0 : list<schema::Model>(model.alternatives);
    const auto precision = model.precision.empty() ? 0 : write(model.precision);
    return CreateModel(out_, programs, preprocessing, class_names, soc, quantization, producer, task, postprocess,
                       heads, sound, bodies, chip, sum_levels, alternatives, precision);
  }

 private:
  /// Gives a constant its offset in the weights segment. Equal bytes share one.
  int64_t place(const Tensor& constant) {
    const auto [entry, is_new] = offsets_.emplace(constant.bytes().view(), weight_bytes_);
    if (is_new) weight_bytes_ += round_up(constant.type().bytes(), kAlignment);
    return entry->second;
  }

  Bytes weights() const {
    return Bytes::create(weight_bytes_ + kSlackBytes, [&](uint8_t* segment) {
      std::memset(segment, 0, weight_bytes_ + kSlackBytes);
      for (const auto& [bytes, offset] : offsets_) std::memcpy(segment + offset, bytes.data(), bytes.size());
    });
  }

  Offset<flatbuffers::String> write(const std::string& text) { return out_.CreateSharedString(text); }

  Offset<schema::Encoding> write(const Encoding& encoding) {
    if (encoding.plain()) return 0;
    return schema::CreateEncodingDirect(out_, in_schema<schema::Storage>(encoding.storage), encoding.bits,
                                        encoding.axis, encoding.group, &encoding.scales, encoding.zero_point);
  }

  Offset<schema::Tensor> write(const TensorSlot& slot) {
    const auto encoding = write(slot.type.encoding);
    const bool is_constant = static_cast<bool>(slot.constant);
    return schema::CreateTensorDirect(out_, in_schema<schema::DType>(slot.type.dtype), &slot.type.shape, encoding,
                                      is_constant, is_constant ? place(slot.constant) : slot.arena_offset);
  }

  Offset<schema::Operation> write(const Operation& operation) {
    const StoredOperator op = write_operator(out_, operation.op);
    const auto inputs = out_.CreateVector(operation.inputs);
    const auto outputs = out_.CreateVector(operation.outputs);
    const auto name = write(operation.name);
    const auto cpu_reason = write(operation.cpu_reason);
    const auto bodies = write(bodies_of(operation.op));
    return schema::CreateOperation(out_, op.type, op.table, inputs, outputs, name, cpu_reason, bodies);
  }

  /// Gives their indices. Each comes after the bodies within it.
  Offset<flatbuffers::Vector<uint32_t>> write(const std::vector<Body>& bodies) {
    std::vector<uint32_t> indices;
    for (const Body& body : bodies) {
      const auto program = write(*body);
      indices.push_back(static_cast<uint32_t>(bodies_.size()));
      bodies_.push_back(program);
    }
    return indices.empty() ? 0 : out_.CreateVector(indices);
  }

  Offset<schema::Partition> write(const Partition& partition) {
    return schema::CreatePartition(out_, in_schema<schema::Device>(partition.device), partition.first, partition.count,
                                   partition.half_precision);
  }

  Offset<schema::Levels> write(const Levels& levels) {
    return schema::CreateLevels(out_, in_schema<schema::DType>(levels.dtype), levels.scale, levels.zero_point);
  }

  Offset<schema::Port> write(const Port& port) {
    flatbuffers::Optional<schema::Layout> moved_to = flatbuffers::nullopt;
    if (port.moved_to) moved_to = in_schema<schema::Layout>(*port.moved_to);
    const auto source_levels = port.source_levels ? write(*port.source_levels) : 0;
    return schema::CreatePort(out_, write(port.name), port.tensor, port.row_count, port.scale, port.zero_point,
                              moved_to, source_levels, port.counted_axis);
  }

  Offset<schema::State> write(const State& state) {
    const auto name = write(state.name);
    const auto output_name = state.output_name.empty() ? 0 : write(state.output_name);
    return schema::CreateState(out_, name, state.input, state.output, state.initial, output_name);
  }

  Offset<schema::Dimension> write(const Dimension& dimension) {
    return schema::CreateDimension(out_, write(dimension.name), dimension.low, dimension.high, dimension.step);
  }

  Offset<schema::Extent> write(const Extent& extent) { return schema::CreateExtent(out_, extent.tensor, extent.axis); }

  Offset<schema::ExtentProduct> write(const ExtentProduct& term) {
    return schema::CreateExtentProduct(out_, term.factor, list<schema::Extent>(term.extents));
  }

  Offset<schema::Binding> write(const Binding& binding) {
    const auto& [terms, constant, modulus, offset, divisor] = binding.formula;
    const auto formula =
        schema::CreateLengthFormula(out_, list<schema::ExtentProduct>(terms), constant, modulus, offset, divisor);
    return schema::CreateBinding(out_, binding.owner, binding.position, formula);
  }

  Offset<schema::Ranges> write(const Ranges& ranges) {
    const auto dimensions = list<schema::Dimension>(ranges.dimensions);
    const auto input_axes = list<schema::Binding>(ranges.input_axes);
    const auto attributes = list<schema::Binding>(ranges.attributes);
    return schema::CreateRanges(out_, dimensions, input_axes, attributes);
  }

  Offset<schema::Program> write(const Program& program) {
    const auto tensors = list<schema::Tensor>(program.tensors);
    const auto operations = list<schema::Operation>(program.operations);
    const auto partitions = list<schema::Partition>(program.partitions);
    const auto inputs = list<schema::Port>(program.inputs);
    const auto outputs = list<schema::Port>(program.outputs);
    const auto states = program.states.empty() ? 0 : list<schema::State>(program.states);
    const auto ranges = program.ranges.empty() ? 0 : write(program.ranges);
    return CreateProgram(out_, tensors, operations, partitions, inputs, outputs, program.arena_bytes, states, ranges);
  }

  Offset<schema::Preprocessing> write(const Preprocessing& steps) {
    return schema::CreatePreprocessingDirect(out_, in_schema<schema::Color>(steps.color),
                                             in_schema<schema::Layout>(steps.layout), in_schema<schema::Fit>(steps.fit),
                                             steps.short_side, steps.pad_value, &steps.mean, &steps.deviation);
  }

  Offset<schema::SoundFeatures> write(const SoundFeatures& features) {
    return schema::CreateSoundFeaturesDirect(out_, features.name.c_str(), in_schema<schema::Framing>(features.framing),
                                             features.shift, features.removes_mean, features.preemphasis,
                                             &features.taper, features.fft_size, &features.filters, features.offset,
                                             features.floor, features.dynamic_range, &features.cosines, &features.mean,
                                             &features.deviation, features.time_first);
  }

  Offset<schema::SoundInput> write(const SoundInput& sound) {
    const auto features = sound.features ? write(*sound.features) : 0;
    return schema::CreateSoundInput(out_, sound.sample_rate, sound.hop, features);
  }

  Offset<schema::SumLevels> write(const SumLevelsByLayer::value_type& entry) {
    const auto layer = write(entry.first);
    const SumLevels& levels = entry.second;
    return schema::CreateSumLevels(out_, layer, levels.scale, levels.zero_point, out_.CreateVector(levels.boosts));
  }

  template <class Table, class Items>
  Offset<flatbuffers::Vector<Offset<Table>>> list(const Items& items) {
    std::vector<Offset<Table>> offsets;
    offsets.reserve(items.size());
    for (const auto& item : items) offsets.push_back(write(item));
    return out_.CreateVector(offsets);
  }

  flatbuffers::FlatBufferBuilder out_;
  std::vector<Offset<schema::Program>> bodies_;
  std::unordered_map<std::string_view, int64_t> offsets_;
  int64_t weight_bytes_ = 0;
};

}  // namespace

Segments serialize(const Model& model) { return ModelWriter().write_model(model); }

}  // namespace omf
