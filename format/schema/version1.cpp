#include <version1_generated.h>
#include <array>

#include "format/schema/reading.h"

namespace omf::reading {
namespace {

namespace v1 = schema::v1;

/// Version 1 had one number for the kind of storage and its bits, and the count of scales implied their axis.
Encoding upgrade_encoding(const v1::Tensor& found) {
  const std::vector<float> scales = numbers_of(found.scales());
  const std::array<Encoding, 5> by_number{Encoding{}, Encoding::half(), Encoding::uint8(1, 0), Encoding::int8(scales),
                                          Encoding::accumulator()};
  require(found.storage() < by_number.size(), "invalid tensor storage");
  Encoding encoding = by_number[found.storage()];
  encoding.scales = scales;
  encoding.zero_point = found.zero_point();
  return encoding;
}

TensorSlot upgrade_tensor(const v1::Tensor& found, const Bytes& weights) {
  const TensorType type{known_value<DType>(found.dtype(), "element type"), numbers_of(found.shape()),
                        upgrade_encoding(found)};
  return tensor_at(type, found.constant(), found.offset(), weights);
}

Operation upgrade_operation(const v1::Operation* found) {
  const FlatOp flat{found->code(), numbers_of(found->ints()), numbers_of(found->floats())};
  return {unflatten(flat), numbers_of(found->inputs()), numbers_of(found->outputs()), text_of(found->name()),
          text_of(found->cpu_reason())};
}

Partition upgrade_partition(const v1::Partition* found) {
  return {known_value<Device>(found->device(), "device"), found->first(), found->count(), found->half_precision()};
}

Port upgrade_port(const v1::Port* found) {
  Port port{text_of(found->name()), found->tensor(), found->row_count(), found->scale(), found->zero_point()};
  if (found->moved_to() != 0) port.moved_to = known_value<Layout>(found->moved_to() - 1, "layout");
  return port;
}

Program upgrade_program(const v1::Program& found, const Bytes& weights) {
  return {list_of(found.tensors(), [&](const v1::Tensor* tensor) { return upgrade_tensor(*tensor, weights); }),
          list_of(found.operations(), upgrade_operation),
          list_of(found.partitions(), upgrade_partition),
          list_of(found.inputs(), upgrade_port),
          list_of(found.outputs(), upgrade_port),
          static_cast<int64_t>(found.arena_bytes())};
}

Preprocessing upgrade_preprocessing(const v1::Preprocessing& found) {
  return {known_value<Color>(found.color(), "color"),
          known_value<Layout>(found.layout(), "layout"),
          known_value<Fit>(found.fit(), "resize mode"),
          found.short_side(),
          found.pad_value(),
          numbers_of(found.mean()),
          numbers_of(found.deviation())};
}

}  // namespace

Model upgrade_version1(const Segments& segments) {
  const auto& found = verified_root<v1::Model>(segments.graph);
  Model model;
  model.programs = list_of(found.programs(),
                           [&](const v1::Program* program) { return upgrade_program(*program, segments.weights); });
  if (found.preprocessing() != nullptr) model.preprocessing = upgrade_preprocessing(*found.preprocessing());
  model.class_names = list_of(found.class_names(), text_of);
  model.soc = text_of(found.soc());
  model.quantization = text_of(found.quantization());
  model.producer = text_of(found.producer());
  return model;
}

}  // namespace omf::reading
