#include "format/types.h"

#include <array>

#include "format/error.h"
#include "format/limits.h"

namespace omf {
namespace {

struct DTypeFacts {
  const char* name;
  int64_t bytes;
};
constexpr std::array<DTypeFacts, 7> kDTypes{
    {{"float32", 4}, {"float16", 2}, {"int8", 1}, {"uint8", 1}, {"int32", 4}, {"int64", 8}, {"bool", 1}}};

void validate_encoding(const TensorType& type) {
  const auto& [storage, scales, zero_point] = type.encoding;
  require(storage <= Storage::kLast && (storage == Storage::kPlain || type.is_real()), "invalid tensor storage");
  const bool scaled = storage == Storage::kUint8 || storage == Storage::kInt8;
  const bool per_channel =
      storage == Storage::kInt8 && type.rank() > 0 && static_cast<int64_t>(scales.size()) == type.shape[0];
  require(scaled ? scales.size() == 1 || per_channel : scales.empty(), "wrong number of quantization scales");
  for (const float scale : scales) require(std::isnormal(scale) && scale > 0, "a quantization scale is not positive");
  require(zero_point >= 0 && zero_point <= (storage == Storage::kUint8 ? 255 : 0), "zero point out of range");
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

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t dim : shape) text += cat(text.size() > 1 ? "," : "", dim);
  return text + "]";
}

int64_t TensorType::element_bytes() const {
  if (encoding.storage == Storage::kHalf) return 2;
  if (encoding.storage == Storage::kUint8 || encoding.storage == Storage::kInt8) return 1;
  return size_of(dtype);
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
