#include "converter/frontend/tflite/source_operator.h"

#include <algorithm>
#include <cmath>

namespace omf::tflite {
namespace {

bool is_symmetric_int8(const StoredConstant& constant) {
  const auto& [scales, zero_points, axis] = constant.quantization;
  return constant.elements.type().dtype == DType::kInt8 &&
         std::ranges::all_of(zero_points, [](float zero_point) { return zero_point == 0; }) &&
         std::ranges::all_of(scales, [](float scale) { return std::isnormal(scale) && scale > 0; });
}

/// `levels` has its output channels first, and `constant` one scale for each of those or one in all.
ValueId integer_weights(ImportBuilder& b, ValueId levels, const StoredConstant& constant) {
  const Quantization& quantization = constant.quantization;
  if (is_symmetric_int8(constant)) {
    const TensorType type{
        .dtype = DType::kFloat32, .shape = b.shape(levels), .encoding = Encoding::int8(quantization.scales)};
    return b.constant(Tensor(type, b.graph().constant(levels)->bytes()));
  }
  Shape per_channel;
  if (quantization.is_per_channel()) {
    per_channel.assign(b.rank(levels), 1);
    per_channel.front() = std::ssize(quantization.scales);
  }
  return b.dequantize(levels, {.scale = b.constant(Tensor::of_floats(per_channel, quantization.scales)),
                               .zero_point = b.constant(Tensor::of_floats(per_channel, quantization.zero_points))});
}

}  // namespace

ValueId value_of(Builder& b, const Operand& operand) {
  require(operand.variable.empty(), "a variable's handle is used as a tensor");
  if (operand.constant == nullptr) return operand.value;
  return b.constant(operand.constant->is_quantized ? operand.constant->dequantized() : operand.constant->elements);
}

const Operand& SourceOperator::operand(size_t input) const {
  require(has(input), "input ", input, " is missing");
  return inputs[input];
}

const schema::Tensor& SourceOperator::tensor(size_t input) const {
  require(has(input), "input ", input, " is missing");
  return *input_tensors[input];
}

Shape SourceOperator::shape(size_t input) const {
  const StoredConstant* stored = operand(input).constant;
  return stored != nullptr ? stored->elements.shape() : builder.shape((*this)[input]);
}

Tensor SourceOperator::constant(size_t input) const {
  const Tensor* known = builder.graph().constant((*this)[input]);
  if (known == nullptr) unsupported("input ", input, " must be known at conversion, but it depends on the data");
  return *known;
}

int64_t SourceOperator::integer(size_t input) const {
  const Shape values = ints(input);
  require(values.size() == 1, "input ", input, " must be one number");
  return values.front();
}

float SourceOperator::real(size_t input) const {
  const std::vector<float> values = constant(input).to_floats();
  require(values.size() == 1, "input ", input, " must be one number");
  return values.front();
}

ValueId SourceOperator::indices(size_t input) const {
  const ValueId value = (*this)[input];
  require(!builder.type(value).is_real(), "input ", input, " must hold integers");
  return builder.cast(value, DType::kInt64);
}

ValueId SourceOperator::weights(size_t input, const Shape& order, const Shape& shape) const {
  const auto arranged = [&](ValueId x) {
    x = builder.transpose(x, order);
    return shape.empty() ? x : builder.reshape(x, shape);
  };
  const StoredConstant* stored = operand(input).constant;
  const bool has_scales_per_output =
      stored != nullptr && stored->is_quantized && stored->elements.elements() > 0 && !order.empty() &&
      (!stored->quantization.is_per_channel() || stored->quantization.axis == order.front());
  if (!has_scales_per_output) return arranged((*this)[input]);
  return integer_weights(builder, arranged(builder.constant(stored->elements)), *stored);
}

ValueId SourceOperator::bias(size_t input) const {
  const StoredConstant* stored = has(input) ? inputs[input].constant : nullptr;
  const bool holds_integers = stored != nullptr && !stored->elements.type().is_real();
  return holds_integers ? builder.constant(stored->dequantized()) : if_present(input);
}

const void* SourceOperator::table_without_fields() {
  static const flatbuffers::DetachedBuffer kBuffer = [] {
    flatbuffers::FlatBufferBuilder out;
    out.Finish(flatbuffers::Offset<void>(out.EndTable(out.StartTable())));
    return out.Release();
  }();
  return flatbuffers::GetRoot<flatbuffers::Table>(kBuffer.data());
}

}  // namespace omf::tflite
