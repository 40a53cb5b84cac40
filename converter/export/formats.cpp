#include "converter/export/formats.h"

#include <algorithm>
#include <map>

#include "runtime-lite/strided.h"
#include "support/text.h"

namespace omf {

void for_each_operation(const Program& program, const std::function<void(const Operation&)>& emit) {
  std::map<std::string, std::vector<std::string>> names_by_reason;
  for (const Operation& operation : program.operations) {
    try {
      emit(operation);
    } catch (const Error& error) {
      names_by_reason[error.what()].push_back(cat("'", printable_name(operation.name), "'"));
    }
  }
  if (names_by_reason.empty()) return;
  std::string list;
  for (const auto& [reason, names] : names_by_reason) list += cat("\n  ", reason, "\n    at ", join(names));
  unsupported("some operations cannot be exported; cut them off with --outputs, or leave out --postprocess", list);
}

bool converts_scaled_port(const Program& program, const Operation& operation) {
  const auto has_scaled = [](const std::vector<Port>& ports, TensorId tensor) {
    return std::ranges::any_of(ports, [&](const Port& port) { return port.tensor == tensor && port.scale != 0; });
  };
  return has_scaled(program.inputs, operation.inputs.front()) || has_scaled(program.outputs, operation.outputs.front());
}

Tensor transposed(const Tensor& tensor, const Shape& order) {
  TensorType type = tensor.type().with_shape(permuted(tensor.shape(), order));
  if (type.encoding.scales.size() > 1) type.encoding = Encoding::int8({1});
  const auto copy_elements = [&](uint8_t* out) {
    if (type.elements() == 0) return;
    const StridedView view(type.shape, permuted(strides_of(tensor.shape()), order));
    view.gather(tensor.data<uint8_t>(), type.element_bytes(), 0, type.elements(), out);
  };
  return {type, Bytes::create(type.bytes(), copy_elements)};
}

Tensor real_bias(const TensorType& input, const Tensor& weights, const Tensor& bias) {
  if (!input.is_quantized()) return bias.decoded();
  std::vector<float> values(bias.elements());
  for (int64_t channel = 0; channel < bias.elements(); ++channel) {
    const float unit = input.encoding.scale() * weights.type().encoding.scale(channel);
    values[channel] = static_cast<float>(bias.data<int32_t>()[channel]) * unit;
  }
  return Tensor::of_floats(bias.shape(), values);
}

Tensor offsets_beside_axis(const Shape& data, const Shape& result, int64_t gathered_axis) {
  const Shape strides = strides_of(data);
  Shape offsets{0};
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    Shape longer;
    for (const int64_t offset : offsets) {
      for (int64_t index = 0; index < result[axis]; ++index)
        longer.push_back(offset + (axis == gathered_axis ? 0 : index * strides[axis]));
    }
    offsets = std::move(longer);
  }
  return Tensor::of_ints(result, offsets, DType::kInt32);
}

bool scale_follows_from_sizes(const Resize& op, const Shape& input) {
  return static_cast<float>(op.size) / static_cast<float>(input[op.axis]) == op.scale;
}

}  // namespace omf
