#include "format/tensor.h"

#include <array>
#include <limits>

#include "format/error.h"
#include "format/half.h"
#include "format/packed_layout.h"

namespace omf {
namespace {

struct Half {
  uint16_t bits;
};
struct Bool {
  uint8_t byte;  // Files may hold any byte here, which a C++ bool may not.
};

template <class Visit>
void visit_element_type(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat16:
      return visit(Half{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kUint8:
      return visit(uint8_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kBool:
      return visit(Bool{});
  }
}

template <class To, class From>
To cast_element(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return cast_element<To>(half_to_float(value.bits));
  } else if constexpr (std::is_same_v<From, Bool>) {
    return cast_element<To>(static_cast<uint8_t>(value.byte != 0));
  } else if constexpr (std::is_same_v<To, Half>) {
    return {float_to_half(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<From, float> && std::is_integral_v<To>) {
    using Range = std::numeric_limits<To>;
    if (value >= static_cast<float>(Range::max())) return Range::max();
    if (value <= static_cast<float>(Range::min())) return Range::min();
    return std::isnan(value) ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

void decode(const Tensor& tensor, float* values) {
  const TensorType& type = tensor.type();
  const int64_t count = type.elements();
  const Encoding& encoding = type.encoding;
  require(!encoding.is_accumulator(), "an INT32 bias has no value outside its layer");
  if (encoding.is_packed()) {
    const PackedLayout layout = PackedLayout::of(type);
    for (int64_t row = 0; row < layout.rows; ++row) {
      layout.read_row(tensor.data<uint8_t>(), row, values + row * layout.depth);
    }
    return;
  }
  cast_elements(type.stored_dtype(), tensor.data<void>(), DType::kFloat32, values, count);
  const auto zero = static_cast<float>(encoding.zero_point);
  for (const float scale : encoding.scales) {
    const float* end = values + count / static_cast<int64_t>(encoding.scales.size());
    for (; values != end; ++values) *values = (*values - zero) * scale;
  }
}

}  // namespace

void cast_elements(DType from, const void* source, DType to, void* target, int64_t count) {
  visit_element_type(from, [&](auto from_tag) {
    visit_element_type(to, [&](auto to_tag) {
      const auto* in = static_cast<const decltype(from_tag)*>(source);
      auto* out = static_cast<decltype(to_tag)*>(target);
      for (int64_t i = 0; i < count; ++i) out[i] = cast_element<decltype(to_tag)>(in[i]);
    });
  });
}

Tensor::Tensor(TensorType type, Bytes bytes) : type_(std::move(type)), bytes_(std::move(bytes)) {
  type_.validate();
  if (static_cast<int64_t>(bytes_.size()) != type_.bytes()) {
    fail(to_string(type_), " needs ", type_.bytes(), " bytes, but ", bytes_.size(), " are present");
  }
}

Tensor Tensor::copy_of(const TensorType& type, const void* data) { return {type, Bytes::copy_of(data, type.bytes())}; }

Tensor Tensor::zeros(const TensorType& type) {
  type.validate();
  return {type, Bytes::create(type.bytes(), [&](uint8_t* data) { std::memset(data, 0, type.bytes()); })};
}

Tensor Tensor::of_floats(Shape shape, const std::vector<float>& values) {
  return {{DType::kFloat32, std::move(shape)}, Bytes::copy_of(values.data(), values.size() * sizeof(float))};
}

Tensor Tensor::of_ints(Shape shape, const std::vector<int64_t>& values, DType dtype) {
  const auto count = static_cast<int64_t>(values.size());
  const auto fill = [&](uint8_t* data) { cast_elements(DType::kInt64, values.data(), dtype, data, count); };
  return {{dtype, std::move(shape)}, Bytes::create(count * size_of(dtype), fill)};
}

Tensor Tensor::reshaped(Shape shape) const {
  const bool breaks_rows = type_.encoding.is_packed() && (shape.size() < 2 || shape[0] != type_.shape[0]);
  if (breaks_rows) return decoded().reshaped(std::move(shape));
  return {type_.with_shape(std::move(shape)), bytes_};
}

Tensor Tensor::decoded() const {
  if (type_.encoding.plain()) return *this;
  const auto fill = [&](uint8_t* data) { decode(*this, reinterpret_cast<float*>(data)); };
  return {type_.decoded(), Bytes::create(type_.decoded().bytes(), fill)};
}

std::vector<float> Tensor::to_floats() const {
  std::vector<float> values(elements());
  decode(*this, values.data());
  return values;
}

std::vector<int64_t> Tensor::to_ints() const {
  std::vector<int64_t> values(elements());
  cast_elements(type_.dtype, decoded().data<void>(), DType::kInt64, values.data(), elements());
  return values;
}

}  // namespace omf
