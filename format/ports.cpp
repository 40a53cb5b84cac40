#include "format/ports.h"

namespace omf {

void encode_for_port(const float* values, int64_t count, const Port& port, DType stored, uint8_t* out) {
  if (port.scale == 0) return cast_elements(DType::kFloat32, values, stored, out, count);
  const auto lowest = static_cast<float>((stored == DType::kInt8 ? -128 : 0) - port.zero_point);
  const float inverse = 1 / port.scale;
  for (int64_t at = 0; at < count; ++at)
    out[at] = round_saturate(values[at] * inverse, lowest, lowest + 255) + port.zero_point;
}

Tensor encode_for_port(const Tensor& values, const Port& port, DType stored) {
  if (values.type().dtype == stored) return values;
  const TensorType type{stored, values.shape()};
  return {type, Bytes::create(type.bytes(), [&](uint8_t* out) {
            encode_for_port(values.to_floats().data(), type.elements(), port, stored, out);
          })};
}

Tensor decode_from_port(const Tensor& stored, const Port& port) {
  if (port.scale == 0) return stored;
  std::vector<float> values = stored.to_floats();
  for (float& value : values) value = (value - static_cast<float>(port.zero_point)) * port.scale;
  return Tensor::of_floats(stored.shape(), values);
}

void check_output(const Port& port, const TensorType& planned, const TensorType& found) {
  TensorType allowed = planned;
  if (port.row_count != kAbsent && found.rank() == planned.rank())
    allowed.shape[port.counted_axis] = std::min(planned.shape[port.counted_axis], found.shape[port.counted_axis]);
  if (found != allowed) fail("output '", port.name, "' is ", to_string(found), ", not ", to_string(planned));
}

std::vector<Tensor> encode_inputs(const Program& program, std::vector<Tensor> values) {
  for (size_t index = 0; index < values.size(); ++index) {
    const Port& port = program.inputs[index];
    values[index] = encode_for_port(values[index], port, program.type(port.tensor).dtype);
  }
  return values;
}

std::vector<Tensor> decode_outputs(const Program& program, std::vector<Tensor> stored) {
  for (size_t index = 0; index < stored.size(); ++index)
    stored[index] = decode_from_port(stored[index], program.outputs[index]);
  return stored;
}

}  // namespace omf
