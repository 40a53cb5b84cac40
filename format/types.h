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
/// The order that undoes `order`.
Shape inverse(const Shape& order);
std::string to_string(const Shape& shape);

/// The kind of number that stands for each element of a float32 tensor.
enum class Storage : uint8_t {
  kPlain,        ///< As the DType says.
  kNarrowFloat,  ///< Constants: a float of fewer bits.
  kAsymmetric,   ///< Activations: an unsigned level q, for (q - zero_point) * scale.
  kSymmetric,    ///< Weights: a signed level q, for q * scale.
  kAccumulator,  ///< The bias of an integer layer: signed, in units of input scale times weight scale.
  kPacked,       ///< Weights and tables: levels in groups, each with its scale and zero point. See packed_layout.h.
  kLast = kPacked,
};

/// How the values of a float32 tensor are stored. It is part of the tensor's type.
struct Encoding {
  /// The `axis` of a tensor that has one scale in all.
  static constexpr int32_t kPerTensor = -1;

  Storage storage = Storage::kPlain;
  int32_t bits = 0;           ///< Per element, or 0 for kPlain.
  int32_t axis = kPerTensor;  ///< Each index of this axis has scales of its own.
  int32_t group = 0;          ///< How many elements of such an index share a scale, or 0 for all of them.
  std::vector<float> scales;  ///< Empty for kPacked, whose many scales lie among its levels.
  int32_t zero_point = 0;

  // The encodings that there are kernels for. TensorType::validate() refuses any other.
  static Encoding half() { return {Storage::kNarrowFloat, 16, kPerTensor, 0, {}, 0}; }
  static Encoding uint8(float scale, int32_t zero_point) {
    return {Storage::kAsymmetric, 8, kPerTensor, 0, {scale}, zero_point};
  }
  /// With one scale, or with one per output channel, which is axis 0 of all weights.
  static Encoding int8(std::vector<float> scales) {
    const int32_t axis = scales.size() == 1 ? kPerTensor : 0;
    return {Storage::kSymmetric, 8, axis, 0, std::move(scales), 0};
  }
  static Encoding accumulator() { return {Storage::kAccumulator, 32, kPerTensor, 0, {}, 0}; }
  /// With levels of 4 or 8 bits, and an even number of them in a group.
  static Encoding packed(int32_t level_bits, int32_t group_size) {
    return {Storage::kPacked, level_bits, 0, group_size, {}, 0};
  }

  bool plain() const { return storage == Storage::kPlain; }
  bool is_half() const { return storage == Storage::kNarrowFloat && bits == 16; }
  bool is_uint8() const { return storage == Storage::kAsymmetric && bits == 8; }
  bool is_int8() const { return storage == Storage::kSymmetric && bits == 8; }
  bool is_accumulator() const { return storage == Storage::kAccumulator; }
  bool is_packed() const { return storage == Storage::kPacked; }

  /// For integer storage: how many values an element can take.
  int64_t levels() const { return int64_t{1} << bits; }
  /// For kAsymmetric: the level of the highest value. That of the lowest is 0.
  int32_t top_level() const { return static_cast<int32_t>(levels() - 1); }
  float scale(int64_t channel = 0) const { return scales[axis == kPerTensor ? 0 : channel]; }

  friend bool operator==(const Encoding& a, const Encoding& b) {
    return a.storage == b.storage && a.bits == b.bits && a.axis == b.axis && a.group == b.group &&
           a.scales == b.scales && a.zero_point == b.zero_point;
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
  /// The type of the numbers in memory: that of the encoding, or `dtype` if that is plain. Packed storage has none.
  DType stored_dtype() const;
  int64_t element_bits() const { return encoding.plain() ? 8 * size_of(dtype) : encoding.bits; }
  /// Requires elements of whole bytes.
  int64_t element_bytes() const { return size_of(stored_dtype()); }
  int64_t bytes() const;
  /// The length of the last axis, which holds the channels in every layer.
  int64_t channels() const { return shape.empty() ? 1 : shape.back(); }
  bool is_real() const { return dtype == DType::kFloat32; }
  /// Whether it is an activation stored as integer levels, of any number of bits.
  bool is_quantized() const { return encoding.storage == Storage::kAsymmetric; }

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
