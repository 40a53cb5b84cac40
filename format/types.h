#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace omf {

/// What a tensor's elements mean. Operators compute on float32, never float16, which only enters and leaves by Cast.
enum class DType : uint8_t { kFloat32, kFloat16, kInt8, kUint8, kInt32, kInt64, kBool, kLast = kBool };

const char* name_of(DType dtype);
int64_t size_of(DType dtype);

using Shape = std::vector<int64_t>;

/// The product of dimensions [first, last).
int64_t product(const Shape& shape, size_t first = 0, size_t last = SIZE_MAX);
/// Row-major strides, in elements.
Shape strides_of(const Shape& shape);
/// The shape to which both broadcast under NumPy's rules. Throws if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Element i of the result is shape[order[i]].
Shape permuted(const Shape& shape, const Shape& order);
std::string to_string(const Shape& shape);

/// How the elements of a float32 tensor are stored.
enum class Storage : uint8_t {
  kPlain,        ///< As the DType says.
  kHalf,         ///< Constants: binary16.
  kUint8,        ///< Activations: value = (q - zero_point) * scale.
  kInt8,         ///< Constants: value = q * scale, with one scale in all or one per index of axis 0.
  kAccumulator,  ///< The bias of an INT8 layer: int32, in units of input scale times weight scale.
  kLast = kAccumulator,
};

struct Encoding {
  Storage storage = Storage::kPlain;
  std::vector<float> scales;
  int32_t zero_point = 0;

  static Encoding uint8(float scale, int32_t zero_point) { return {Storage::kUint8, {scale}, zero_point}; }
  bool plain() const { return storage == Storage::kPlain; }
  float scale(int64_t channel = 0) const { return scales[scales.size() == 1 ? 0 : channel]; }

  friend bool operator==(const Encoding& a, const Encoding& b) {
    return a.storage == b.storage && a.scales == b.scales && a.zero_point == b.zero_point;
  }
  friend bool operator!=(const Encoding& a, const Encoding& b) { return !(a == b); }
};

/// The rounding rule of the whole project: to nearest, ties to even, then saturate. NaN gives `lowest`.
inline int32_t round_saturate(float steps, float lowest, float highest) {
  constexpr float kNoFraction = 0x1.8p23F;  // Floats this large are integers, so adding it rounds.
  return static_cast<int32_t>((std::min(highest, std::max(lowest, steps)) + kNoFraction) - kNoFraction);
}

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;
  Encoding encoding;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t elements() const { return product(shape); }
  int64_t element_bytes() const;
  int64_t bytes() const { return elements() * element_bytes(); }
  /// The length of the last axis, which holds the channels in every layer.
  int64_t channels() const { return shape.empty() ? 1 : shape.back(); }
  bool is_real() const { return dtype == DType::kFloat32; }
  bool is_quantized() const { return encoding.storage == Storage::kUint8; }

  TensorType with_shape(Shape other) const { return {dtype, std::move(other), encoding}; }
  TensorType decoded() const { return {dtype, shape, {}}; }

  /// Throws unless the type is self-consistent and within the limits.
  void validate() const;

  friend bool operator==(const TensorType& a, const TensorType& b) {
    return a.dtype == b.dtype && a.shape == b.shape && a.encoding == b.encoding;
  }
  friend bool operator!=(const TensorType& a, const TensorType& b) { return !(a == b); }
};

/// For instance "float32[1,3,224,224]".
std::string to_string(const TensorType& type);

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace omf
