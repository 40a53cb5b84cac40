#include "format/bodies.h"
#include "format/schema/attributes.h"
#include "format/schema/reading.h"
#include "format/serialize.h"

namespace omf::reading::current {
namespace {

template <class Table>
const Table& with_known_fields(const Table* table) {
  refuse_unknown_fields(table, *Table::MiniReflectTypeTable());
  return *table;
}

Encoding read_encoding(const schema::Encoding* table) {
  if (table == nullptr) return {};
  const schema::Encoding& found = with_known_fields(table);
  return {known_value<Storage>(found.storage(), "storage"),
          found.bits(),
          found.axis(),
          found.group(),
          numbers_of(found.scales()),
          found.zero_point()};
}

TensorSlot read_tensor(const schema::Tensor* table, const Bytes& weights) {
  const schema::Tensor& found = with_known_fields(table);
  const TensorType type{known_value<DType>(found.dtype(), "element type"), numbers_of(found.shape()),
                        read_encoding(found.encoding())};
  return tensor_at(type, found.constant(), found.offset(), weights);
}

/// Takes the operation's bodies out of those read so far. None can then contain itself, or be shared so that a small
/// file expands without bound.
Operation read_operation(const schema::Operation* table, std::vector<Body>& bodies) {
  const schema::Operation& found = with_known_fields(table);
  Op op = read_operator(found);
  for (const uint32_t index : numbers_of(found.bodies())) {
    ControlFlow* flow = as_control_flow(op);
    require(flow != nullptr && index < bodies.size() && bodies[index] != nullptr,
            "a body is missing, is used twice or contains itself");
    flow->bodies.push_back(std::move(bodies[index]));
  }
  return {std::move(op), numbers_of(found.inputs()), numbers_of(found.outputs()), text_of(found.name()),
          text_of(found.cpu_reason())};
}

Partition read_partition(const schema::Partition* table) {
  const schema::Partition& found = with_known_fields(table);
  return {known_value<Device>(found.device(), "device"), found.first(), found.count(), found.half_precision()};
}

Port read_port(const schema::Port* table) {
  const schema::Port& found = with_known_fields(table);
  Port port{text_of(found.name()), found.tensor(), found.row_count(), found.scale(), found.zero_point()};
  port.counted_axis = found.counted_axis();
  if (found.moved_to()) port.moved_to = known_value<Layout>(*found.moved_to(), "layout");
  if (found.source_levels() != nullptr) {
    const schema::Levels& levels = with_known_fields(found.source_levels());
    port.source_levels = {known_value<DType>(levels.dtype(), "element type"), levels.scale(), levels.zero_point()};
  }
  return port;
}

State read_state(const schema::State* table) {
  const schema::State& found = with_known_fields(table);
  return {text_of(found.name()), found.input(), found.output(), found.initial(), text_of(found.output_name())};
}

Dimension read_dimension(const schema::Dimension* table) {
  const schema::Dimension& found = with_known_fields(table);
  return {text_of(found.name()), found.low(), found.high(), found.step()};
}

Extent read_extent(const schema::Extent* table) {
  const schema::Extent& found = with_known_fields(table);
  return {found.tensor(), found.axis()};
}

ExtentProduct read_product(const schema::ExtentProduct* table) {
  const schema::ExtentProduct& found = with_known_fields(table);
  return {found.factor(), list_of(found.extents(), read_extent)};
}

Binding read_binding(const schema::Binding* table) {
  const schema::Binding& found = with_known_fields(table);
  const schema::LengthFormula& formula = with_known_fields(found.formula());
  return {found.owner(),
          found.position(),
          {list_of(formula.terms(), read_product), formula.constant(), formula.modulus(), formula.offset(),
           formula.divisor()}};
}

Ranges read_ranges(const schema::Ranges* table) {
  const schema::Ranges& found = with_known_fields(table);
  return {list_of(found.dimensions(), read_dimension), list_of(found.input_axes(), read_binding),
          list_of(found.attributes(), read_binding)};
}

Program read_program(const schema::Program* table, const Bytes& weights, std::vector<Body>& bodies) {
  const schema::Program& found = with_known_fields(table);
  Program program;
  program.tensors =
      list_of(found.tensors(), [&](const schema::Tensor* tensor) { return read_tensor(tensor, weights); });
  program.operations = list_of(found.operations(),
                               [&](const schema::Operation* operation) { return read_operation(operation, bodies); });
  program.partitions = list_of(found.partitions(), read_partition);
  program.inputs = list_of(found.inputs(), read_port);
  program.outputs = list_of(found.outputs(), read_port);
  program.arena_bytes = static_cast<int64_t>(found.arena_bytes());
  program.states = list_of(found.states(), read_state);
  if (found.ranges() != nullptr) program.ranges = read_ranges(found.ranges());
  return program;
}

Preprocessing read_preprocessing(const schema::Preprocessing* table) {
  const schema::Preprocessing& found = with_known_fields(table);
  Preprocessing steps;
  steps.color = known_value<Color>(found.color(), "color");
  steps.layout = known_value<Layout>(found.layout(), "layout");
  steps.fit = known_value<Fit>(found.fit(), "resize mode");
  steps.short_side = found.short_side();
  steps.pad_value = found.pad_value();
  steps.mean = numbers_of(found.mean());
  steps.deviation = numbers_of(found.deviation());
  return steps;
}

SoundFeatures read_features(const schema::SoundFeatures* table) {
  const schema::SoundFeatures& found = with_known_fields(table);
  SoundFeatures features;
  features.name = text_of(found.name());
  features.framing = known_value<Framing>(found.framing(), "framing");
  features.shift = found.shift();
  features.removes_mean = found.removes_mean();
  features.preemphasis = found.preemphasis();
  features.taper = numbers_of(found.taper());
  features.fft_size = found.fft_size();
  features.filters = numbers_of(found.filters());
  features.offset = found.offset();
  features.floor = found.floor();
  features.dynamic_range = found.dynamic_range();
  features.cosines = numbers_of(found.cosines());
  features.mean = numbers_of(found.mean());
  features.deviation = numbers_of(found.deviation());
  features.time_first = found.time_first();
  return features;
}

SoundInput read_sound(const schema::SoundInput* table) {
  const schema::SoundInput& found = with_known_fields(table);
  SoundInput sound{found.sample_rate(), found.hop()};
  if (found.features() != nullptr) sound.features = read_features(found.features());
  return sound;
}

Model read_model(const schema::Model* stored, const Segments& segments) {
  const schema::Model& found = with_known_fields(stored);
  std::vector<Body> bodies;
  const auto program_of = [&](const schema::Program* table) { return read_program(table, segments.weights, bodies); };
  if (found.bodies() != nullptr) {
    for (const schema::Program* table : *found.bodies()) {
      bodies.push_back(std::make_shared<Program>(program_of(table)));
      check_nesting(*bodies.back());
    }
  }
  Model model;
  model.programs = list_of(found.programs(), program_of);
  if (found.preprocessing() != nullptr) model.preprocessing = read_preprocessing(found.preprocessing());
  model.class_names = list_of(found.class_names(), text_of);
  model.soc = text_of(found.soc());
  model.quantization = text_of(found.quantization());
  model.producer = text_of(found.producer());
  model.task = text_of(found.task());
  model.postprocess = text_of(found.postprocess());
  model.heads = list_of(found.heads(), program_of);
  if (found.sound() != nullptr) model.sound = read_sound(found.sound());
  model.chip = text_of(found.chip());
  if (found.sum_levels() != nullptr) {
    for (const schema::SumLevels* table : *found.sum_levels()) {
      const schema::SumLevels& levels = with_known_fields(table);
      model.sum_levels[text_of(levels.layer())] = {levels.scale(), levels.zero_point(), numbers_of(levels.boosts())};
    }
  }
  model.alternatives =
      list_of(found.alternatives(), [&](const schema::Model* other) { return read_model(other, segments); });
  model.precision = text_of(found.precision());
  return model;
}

Model read_model(const Segments& segments) {
  return read_model(&verified_root<schema::Model>(segments.graph), segments);
}

}  // namespace
}  // namespace omf::reading::current

namespace omf {

Model deserialize(const Segments& segments, uint32_t version) {
  Model model = version == 1 ? reading::upgrade_version1(segments) : reading::current::read_model(segments);
  model.validate();
  return model;
}

}  // namespace omf
