#include "converter/export/formats.h"
#include "converter/export/onnx_values.h"
#include "converter/export/steps.h"
#include "runtime-lite/unfuse.h"

namespace omf {
namespace {

std::vector<Operation> onnx_steps(const Operation& operation, OnnxDialect dialect, std::vector<TensorSlot>& tensors) {
  if (dialect == OnnxDialect::kQdq) return unfuse(operation, tensors);
  // ATC does not read where a GRU's reset gate acts, so it would get one of the two kinds wrong.
  const auto* recurrent = std::get_if<Recurrent>(&operation.op);
  if (recurrent != nullptr && recurrent->cell != Recurrent::Cell::kLstm) return unfuse_and_unroll(operation, tensors);
  // What follows a layer's sums is in float, so its weights' scales stay as they are.
  return unfuse(operation, tensors, Sums::kFloat);
}

void write_onnx_output(const Port& port, OnnxValues& values, OnnxWriter& writer) {
  writer.label(port.name);
  std::string value = values.read(port.tensor);
  const bool has_spare_rows = port.row_count != kAbsent;
  if (has_spare_rows) {
    // The valid elements come first, so they are the first rows of a tensor that has the counted axis in front.
    Shape shape = values.type(port.tensor).shape;
    const AxisSplit split(shape, port.counted_axis);
    if (port.counted_axis > 0) value = writer.reshape(value, {split.length, split.outer * split.inner});
    value = writer.add("Slice", {value, writer.ints({0}), writer.reshape(values.read(port.row_count), {1})});
    shape[port.counted_axis] = -1;
    if (port.counted_axis > 0) value = writer.add("Reshape", {value, writer.ints(shape)});
  }
  writer.add_output(port.name, value, values.type(port.tensor),
                    has_spare_rows ? std::optional(port.counted_axis) : std::nullopt);
}

}  // namespace

OnnxFile write_onnx(const Program& program, OnnxDialect dialect) {
  OnnxWriter writer(program);
  OnnxValues values(writer, program, dialect);
  for_each_operation(program, [&](const Operation& operation) {
    writer.label(operation.name);
    if (dialect == OnnxDialect::kAscend && converts_scaled_port(program, operation)) {
      unsupported("ATC sets the types of ports itself; convert with --input-type=fp32 --output-type=fp32");
    }
    for (const Operation& step : onnx_steps(operation, dialect, values.tensors))
      write_onnx_operation(step, values, writer);
  });
  for (const Port& port : program.outputs) write_onnx_output(port, values, writer);
  return writer.finish();
}

std::string to_onnx(const Program& program, const std::string& notes) {
  return write_onnx(program, OnnxDialect::kQdq).serialize(notes);
}

}  // namespace omf
