#include <algorithm>

#include "converter/export/formats.h"
#include "converter/export/steps.h"
#include "converter/export/tflite_step.h"
#include "runtime-lite/unfuse.h"

namespace omf::litert {
namespace {

FileType port_type(const Program& program, const Port& port) {
  FileType type = FileType::of(program.type(port.tensor));
  if (port.scale == 0) return type;
  type.scales = {port.scale};
  type.zero_point = port.zero_point;
  return type;
}

Id encoded(Writer& w, Id x, const TensorType& type) { return type.is_real() ? w.converted(x, FileType::of(type)) : x; }

void write_step(const Step& step) {
  const auto results = std::visit([&](const auto& op) { return std::vector<Id>{write(step, op)}; }, step.operation.op);
  for (size_t index = 0; index < results.size(); ++index) {
    const TensorId id = step.operation.outputs[index];
    step.ids[id] = encoded(step.w, results[index], step.tensors[id].type);
  }
}

/// LiteRT resizes the result of this in each run.
Id valid_rows(Writer& w, Id x, Id count) {
  const Shape shape = w.shape(x);
  std::vector<Id> lengths{w.reshape(w.cast(count, DType::kInt32), {1})};
  if (shape.size() > 1) lengths.push_back(w.ints({shape.begin() + 1, shape.end()}));
  const Id rows = w.add(Builtin::SLICE, {x, w.ints(Shape(shape.size(), 0)), joined(w, lengths, 0)}, w.type(x));
  w.let_rows_vary(rows);
  return rows;
}

}  // namespace

bool Step::is_quantized() const {
  const auto quantized = [&](TensorId id) { return tensors[id].type.is_quantized(); };
  return result().is_quantized() && std::ranges::all_of(operation.inputs, quantized);
}

Id Step::stored(size_t operand) const {
  const TensorId id = operation.inputs[operand];
  if (!ids.contains(id)) ids[id] = write_constant(w, tensors[id].constant);
  return ids.at(id);
}

Id Step::in(size_t operand, const Encoding& encoding) const {
  return encoded(w, stored(operand), {.dtype = type(operand).dtype, .encoding = encoding});
}

Id write_constant(Writer& w, const Tensor& tensor) {
  const Encoding& encoding = tensor.type().encoding;
  if (!encoding.is_half() && !encoding.is_int8()) return w.constant(tensor);
  const FileType stored{.dtype = tensor.type().stored_dtype(), .shape = tensor.shape(), .scales = encoding.scales};
  return w.converted(w.constant(stored, tensor.bytes()), {});
}

schema::Activation fused(const Activation& activation) {
  switch (as_fused(activation).value()) {
    case FusedActivation::kNone:
      return schema::Activation::None;
    case FusedActivation::kRelu:
      return schema::Activation::Relu;
    case FusedActivation::kRelu6:
      return schema::Activation::Relu6;
  }
  internal_error("unknown fused activation");
}

}  // namespace omf::litert

std::string omf::to_tflite(const Program& program, const std::string& notes) {
  litert::Writer writer;
  std::vector<TensorSlot> tensors = program.tensors;
  std::map<TensorId, litert::Id> ids;
  for (const Port& port : program.inputs) ids[port.tensor] = writer.input(port.name, litert::port_type(program, port));
  for_each_operation(program, [&](const Operation& operation) {
    writer.label(operation.name);
    try {
      for (const Operation& step : unfuse_and_unroll(operation, tensors))
        litert::write_step({{step, tensors}, ids, writer});
    } catch (const Error&) {
      // Stand-ins, so that what follows can be checked too.
      for (const TensorId id : operation.outputs) ids[id] = writer.constant(Tensor::zeros(tensors[id].type));
      throw;
    }
  });
  const auto id_of = [&](TensorId id) {
    return ids.contains(id) ? ids.at(id) : litert::write_constant(writer, tensors[id].constant);
  };
  for (const Port& port : program.outputs) {
    if (port.counted_axis > 0)
      unsupported("the length of output '", port.name, "' may depend on the data only on its first axis");
    const litert::Id whole = id_of(port.tensor);
    if (port.row_count != kAbsent) {
      for (const TensorId id : {port.tensor, port.row_count}) writer.rename(id_of(id), inner_tensor_name(id));
    }
    writer.output(port.name,
                  port.row_count == kAbsent ? whole : litert::valid_rows(writer, whole, id_of(port.row_count)));
  }
  return writer.finish(notes);
}
