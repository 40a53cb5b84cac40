#include "format/types.h"

#include <array>

#include "format/error.h"
#include "format/limits.h"
#include "format/packed_layout.h"

namespace omf {
namespace {

struct DTypeFacts {
  const char* name;
  int64_t bytes;
};
constexpr std::array<DTypeFacts, 7> kDTypes{
    {{"float32", 4}, {"float16", 2}, {"int8", 1}, {"uint8", 1}, {"int32", 4}, {"int64", 8}, {"bool", 1}}};

/// The one element type that each kind of storage has kernels for.
DType storage_dtype(const TensorType& type) {
  switch (type.encoding.storage) {
    case Storage::kPlain:
      return type.dtype;
    case Storage::kNarrowFloat:
      return DType::kFloat16;
    case Storage::kAsymmetric:
      return DType::kUint8;
    case Storage::kSymmetric:
      return DType::kInt8;
    case Storage::kAccumulator:
      return DType::kInt32;
    case Storage::kPacked:
      internal_error("packed weights have no element type; decode them first");
  }
  internal_error("unknown storage");
}

void validate_scales(const TensorType& type) {
  const Encoding& encoding = type.encoding;
  const bool has_scales = encoding.storage == Storage::kAsymmetric || encoding.storage == Storage::kSymmetric;
  const bool per_channel = encoding.axis != Encoding::kPerTensor;
  if (encoding.group != 0 || (per_channel && (encoding.axis != 0 || encoding.storage != Storage::kSymmetric))) {
    unsupported("only weights can have several scales, and those one per output channel");
  }
  require(!per_channel || type.rank() > 0, "a scalar has no channels");

  int64_t expected = 0;
  if (has_scales) expected = per_channel ? type.shape[encoding.axis] : 1;
  require(static_cast<int64_t>(encoding.scales.size()) == expected, "wrong number of quantization scales");
  for (const float scale : encoding.scales) {
    require(std::isnormal(scale) && scale > 0, "a quantization scale is not positive");
  }
}

void validate_packed(const TensorType& type) {
  const Encoding& encoding = type.encoding;
  if (encoding.bits != 4 && encoding.bits != 8) {
    unsupported("there are no kernels for packed weights at ", encoding.bits, " bits");
  }
  require(type.rank() >= 2 && type.elements() > 0, "packed weights must be a matrix with elements");
  const bool has_valid_group =
      encoding.group > 0 && encoding.group % 2 == 0 && encoding.group <= round_up(product(type.shape, 1), 2);
  require(has_valid_group, "a group of packed weights must have an even size, and fit a row");
  require(encoding == Encoding::packed(encoding.bits, encoding.group), "invalid encoding of packed weights");
}

void validate_encoding(const TensorType& type) {
  const Encoding& encoding = type.encoding;
  require(encoding.plain() || type.is_real(), "invalid tensor storage");
  if (encoding.is_packed()) return validate_packed(type);
  const int64_t supported_bits = encoding.plain() ? 0 : 8 * size_of(storage_dtype(type));
  if (encoding.bits != supported_bits) unsupported("there are no kernels for this storage at ", encoding.bits, " bits");
  validate_scales(type);
  const int32_t highest_zero_point = type.is_quantized() ? encoding.top_level() : 0;
  require(encoding.zero_point >= 0 && encoding.zero_point <= highest_zero_point, "zero point out of range");
}

}  // namespace

const char* name_of(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).name; }
int64_t size_of(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).bytes; }

int64_t product(const Shape& shape, size_t first, size_t last) {
  int64_t result = 1;
  for (size_t axis = first; axis < std::min(last, shape.size()); ++axis) {
    if (__builtin_mul_overflow(result, shape[axis], &result)) fail("shape ", to_string(shape), " is too large");
  }
  return result;
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] = product(shape, axis + 1);
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  const Shape& shorter = a.size() > b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& dim = result[result.size() - shorter.size() + axis];
    if (dim == 1) dim = shorter[axis];
    if (shorter[axis] != dim && shorter[axis] != 1) {
      fail("shapes ", to_string(a), " and ", to_string(b), " do not broadcast");
    }
  }
  return result;
}

Shape permuted(const Shape& shape, const Shape& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

Shape inverse(const Shape& order) {
  Shape result(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) result[order[axis]] = static_cast<int64_t>(axis);
  return result;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t dim : shape) text += cat(text.size() > 1 ? "," : "", dim);
  return text + "]";
}

DType TensorType::stored_dtype() const {
  const DType stored = storage_dtype(*this);
  ensure(8 * size_of(stored) == element_bits(), "no element type has ", element_bits(), " bits of this storage");
  return stored;
}

int64_t TensorType::bytes() const {
  return encoding.is_packed() ? PackedLayout::of(*this).bytes() : (elements() * element_bits() + 7) / 8;
}

void TensorType::validate() const {
  require(dtype <= DType::kLast, "unknown element type");
  require(shape.size() <= limits::kRank, "rank ", shape.size(), " is above the limit of ", limits::kRank);
  // An empty tensor is held to the limit too, so that its strides cannot overflow.
  double bytes_if_not_empty = static_cast<double>(size_of(dtype));
  for (const int64_t dim : shape) {
    if (dim < 0 || dim > limits::kDimension) fail("shape ", to_string(shape), " has a dimension beyond the limits");
    bytes_if_not_empty *= static_cast<double>(std::max<int64_t>(dim, 1));
  }
  if (bytes_if_not_empty > static_cast<double>(limits::kTensorBytes)) {
    fail("a tensor of shape ", to_string(shape), " is above the limit of ", limits::kTensorBytes / limits::kGiB,
         " GiB");
  }
  validate_encoding(*this);
}

std::string to_string(const TensorType& type) { return name_of(type.dtype) + to_string(type.shape); }

}  // namespace omf
