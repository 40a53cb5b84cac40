#include "converter/frontend/tflite/tensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "converter/frontend/tflite/sparse.h"
#include "optimizer/ports.h"
#include "support/text.h"

namespace omf::tflite {
namespace {

using Element = schema::ElementType;

[[noreturn]] void refuse_type(Element type) {
  const std::string name = lowercase(schema::EnumNameElementType(type));
  unsupported("tensors of type ", name.empty() ? cat(static_cast<int>(type)) : name, " are not supported");
}

/// The type that holds a tensor's elements as they are.
DType element_dtype(Element type) {
  switch (type) {
    case Element::Float32:
    case Element::Float16:
    case Element::Bfloat16:
    case Element::Float64:
      return DType::kFloat32;
    case Element::Int4:
    case Element::Int8:
      return DType::kInt8;
    case Element::Uint8:
      return DType::kUint8;
    case Element::Int16:
    case Element::Int32:
      return DType::kInt32;
    case Element::Int64:
      return DType::kInt64;
    case Element::Bool:
      return DType::kBool;
    default:
      refuse_type(type);
  }
}

/// A list of the elements in `data`, each of which `widen` turns from a Stored into an element of `dtype`.
template <class Stored, class Widen>
Tensor widened_list(const Bytes& data, DType dtype, Widen widen) {
  const TensorType type{.dtype = dtype, .shape = {static_cast<int64_t>(data.size() / sizeof(Stored))}};
  type.validate();
  const auto fill = [&](uint8_t* out) {
    for (int64_t index = 0; index < type.shape[0]; ++index) {
      Stored stored{};
      std::memcpy(&stored, data.data() + index * sizeof(Stored), sizeof(Stored));
      const auto wide = widen(stored);
      std::memcpy(out + index * sizeof(wide), &wide, sizeof(wide));
    }
  };
  return {type, Bytes::create(type.bytes(), fill)};
}

Tensor copied_list(const Bytes& data, DType dtype) {
  const TensorType type{.dtype = dtype, .shape = {static_cast<int64_t>(data.size()) / size_of(dtype)}};
  type.validate();
  return Tensor::copy_of(type, data.data());
}

/// Two to a byte, with the earlier in the low half.
Tensor unpacked_int4(const Bytes& data, int64_t at_most) {
  const int64_t count = std::min(at_most, 2 * static_cast<int64_t>(data.size()));
  std::vector<int8_t> levels(count);
  for (int64_t index = 0; index < count; ++index) {
    const int half = (data.data()[index / 2] >> (index % 2 * 4)) & 0xF;
    levels[index] = static_cast<int8_t>(half < 8 ? half : half - 16);
  }
  return Tensor::copy_of({.dtype = DType::kInt8, .shape = {count}}, levels.data());
}

/// The elements that a buffer holds, as a list of element_dtype().
Tensor element_list(Element type, const Bytes& data, int64_t dense_count) {
  const DType dtype = element_dtype(type);
  switch (type) {
    case Element::Float16: {
      const Tensor halves = copied_list(data, DType::kFloat16);
      return Tensor::of_floats(halves.shape(), halves.to_floats());
    }
    case Element::Bfloat16:
      return widened_list<uint16_t>(data, dtype, [](uint32_t bits) { return std::bit_cast<float>(bits << 16U); });
    case Element::Float64:
      return widened_list<double>(data, dtype, [](double value) { return static_cast<float>(value); });
    case Element::Int16:
      return widened_list<int16_t>(data, dtype, [](int32_t value) { return value; });
    case Element::Bool:
      return widened_list<uint8_t>(data, dtype, [](uint8_t value) { return value != 0; });
    case Element::Int4:
      return unpacked_int4(data, dense_count);
    default:
      return copied_list(data, dtype);
  }
}

/// The scale and zero point of a quantized tensor that is computed.
std::pair<float, float> only_scale(const schema::Tensor& tensor) {
  const Quantization found = quantization_of(tensor);
  if (found.is_per_channel()) unsupported("a computed tensor with several scales is not supported");
  require(std::isnormal(found.scales[0]) && found.scales[0] > 0, "a quantization scale is not positive");
  return {found.scales[0], found.zero_points[0]};
}

ValueId rounded(Builder& b, ValueId x, const Encoding& encoding) {
  const Node* last = b.producer_of<Convert>(x);
  if (last != nullptr && b.type(last->inputs[0]).encoding == encoding) return x;
  return b.add(Convert{}, {b.add(Convert{}, {x}, encoding)});
}

ValueId clipped_to_16_bits(Builder& b, ValueId x, float scale, float zero_point) {
  const Activation clip = Activation::clip((INT16_MIN - zero_point) * scale, (INT16_MAX - zero_point) * scale);
  const Node* source = b.producer(x);
  while (source != nullptr && quant_rule(source->op) == QuantRule::kMoves) source = b.producer(source->inputs[0]);
  const bool is_in_range = source != nullptr && source->is(UnaryKind::kClip) &&
                           source->as<Unary>()->function.alpha >= clip.alpha &&
                           source->as<Unary>()->function.beta <= clip.beta;
  return is_in_range ? x : b.add(Unary{clip}, {x});
}

}  // namespace

Quantization quantization_of(const schema::Tensor& tensor) {
  const schema::Quantization* table = tensor.quantization();
  if (table == nullptr) return {};
  if (table->other_scheme() != 0) unsupported("quantization by blocks, or by a custom scheme, is not supported");
  Quantization found{.scales = numbers_of(table->scales())};
  if (found.scales == std::vector{0.0F}) return {};  // How some converters say that there is none.
  for (const int64_t zero_point : ints_of(table->zero_points())) {
    found.zero_points.push_back(static_cast<float>(zero_point));
  }
  if (found.zero_points.size() <= 1 || found.scales.empty()) {
    const float shared = found.zero_points.empty() ? 0 : found.zero_points.front();
    found.zero_points.assign(found.scales.size(), shared);
  }
  require(found.zero_points.size() == found.scales.size(), "a tensor has not one zero point for each scale");
  if (!found.is_per_channel()) return found;

  const Shape shape = ints_of(tensor.shape());
  found.axis = shape.size() == 1 ? 0 : table->axis();  // Old converters gave a bias the axis of its weights.
  require(found.axis >= 0 && found.axis < std::ssize(shape) && shape[found.axis] == std::ssize(found.scales),
          "a tensor has not one scale for each channel");
  return found;
}

bool is_quantized(const schema::Tensor& tensor) {
  const Element type = tensor.type();
  const bool is_narrow =
      type == Element::Int4 || type == Element::Int8 || type == Element::Uint8 || type == Element::Int16;
  return is_narrow && !quantization_of(tensor).scales.empty();
}

bool is_complex(const schema::Tensor* tensor) { return tensor != nullptr && tensor->type() == Element::Complex64; }

std::optional<Levels> eight_bit_levels(const schema::Tensor& tensor) {
  if (!is_quantized(tensor) || tensor.type() == Element::Int16) return std::nullopt;
  if (tensor.type() == Element::Int4) unsupported("only constants can have 4 bits");
  const auto [scale, zero_point] = only_scale(tensor);
  const DType dtype = element_dtype(tensor.type());
  const float lowest = dtype == DType::kInt8 ? INT8_MIN : 0;
  require(zero_point >= lowest && zero_point <= lowest + UINT8_MAX, "a zero point is out of range");
  return Levels{.dtype = dtype, .scale = scale, .zero_point = static_cast<int32_t>(zero_point)};
}

DType computed_dtype(const schema::Tensor& tensor) {
  return is_quantized(tensor) ? DType::kFloat32 : element_dtype(tensor.type());
}

ValueId held_as(Builder& b, ValueId x, const schema::Tensor& tensor) {
  if (!is_quantized(tensor)) {
    require(b.type(x).dtype == computed_dtype(tensor), "a tensor is declared ", name_of(computed_dtype(tensor)),
            " but computed as ", name_of(b.type(x).dtype));
    return x;
  }
  const auto [scale, zero_point] = only_scale(tensor);
  if (!b.type(x).is_real()) {
    const ValueId steps = b.binary(BinaryKind::kSub, b.cast(x, DType::kFloat32), b.scalar(zero_point));
    x = b.binary(BinaryKind::kMul, steps, b.scalar(scale));
  }
  const std::optional<Levels> levels = eight_bit_levels(tensor);
  return levels ? rounded(b, x, encoding_of(*levels)) : clipped_to_16_bits(b, x, scale, zero_point);
}

ValueId levels_of(Builder& b, ValueId x, const schema::Tensor& tensor) {
  const auto [scale, zero_point] = only_scale(tensor);
  const ValueId steps = b.unary(UnaryKind::kRound, b.binary(BinaryKind::kDiv, x, b.scalar(scale)));
  return b.binary(BinaryKind::kAdd, steps, b.scalar(zero_point));
}

Tensor StoredConstant::dequantized() const {
  require(!quantization.scales.empty(), "an integer constant has no scale");
  std::vector<float> values = elements.to_floats();
  const int64_t run = quantization.is_per_channel() ? product(elements.shape(), quantization.axis + 1) : 1;
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    const int64_t channel = index / run % std::ssize(quantization.scales);
    values[index] = (values[index] - quantization.zero_points[channel]) * quantization.scales[channel];
  }
  return Tensor::of_floats(elements.shape(), values);
}

StoredConstant StoredConstant::as_signed() const {
  StoredConstant result = *this;
  result.elements = Tensor({.dtype = DType::kInt8, .shape = elements.shape()}, elements.bytes());
  std::ranges::fill(result.quantization.zero_points, 0.0F);
  return result;
}

StoredConstant read_constant(const schema::Tensor& tensor, const Bytes& data) {
  const TensorType type{.dtype = element_dtype(tensor.type()), .shape = ints_of(tensor.shape())};
  type.validate();
  StoredConstant constant{.quantization = quantization_of(tensor), .is_quantized = is_quantized(tensor)};
  if (type.elements() == 0) {
    constant.elements = Tensor::zeros(type);
    return constant;
  }
  const Tensor list = element_list(tensor.type(), data, type.elements());
  if (tensor.sparsity() != nullptr) {
    constant.elements = densified(list, *tensor.sparsity(), type.shape);
    return constant;
  }
  // Some writers fill a buffer up to a round size.
  require(list.elements() >= type.elements(), "the file is damaged: a constant has less data than its shape needs");
  constant.elements = Tensor(type, list.bytes().slice(0, type.bytes()));
  return constant;
}

}  // namespace omf::tflite
