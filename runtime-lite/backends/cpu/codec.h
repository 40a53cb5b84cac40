#pragma once

#include <cstring>

#include "format/error.h"
#include "format/types.h"
#include "runtime-lite/simd/routines.h"

namespace omf {

/// Elements that a kernel converts at a time: few enough to stay in the first-level cache.
constexpr int64_t kBlock = 1024;

/// Moves runs of a tensor to and from floats, whether it is plain or quantized.
class Codec {
 public:
  Codec(const TensorType& type, const simd::Routines& simd)
      : simd_(&simd),
        quantized_(holds_levels(type.encoding)),
        scale_(quantized_ ? type.encoding.scale() : 1),
        zero_(type.encoding.zero_point) {}

  bool quantized() const { return quantized_; }
  float scale() const { return scale_; }
  int32_t zero() const { return zero_; }
  int64_t element_bytes() const { return quantized_ ? 1 : 4; }

  /// Elements [first, first + count): where they are if they are floats, otherwise in `buffer`.
  const float* read(const uint8_t* tensor, int64_t first, int64_t count, float* buffer) const {
    if (!quantized_) return reinterpret_cast<const float*>(tensor) + first;
    simd_->dequantize(tensor + first, scale_, zero_, buffer, count);
    return buffer;
  }

  float at(const uint8_t* tensor, int64_t index) const {
    if (!quantized_) return reinterpret_cast<const float*>(tensor)[index];
    return static_cast<float>(tensor[index] - zero_) * scale_;
  }

  /// The best place to compute elements from `first` on, before handing them to write().
  float* staging(uint8_t* tensor, int64_t first, float* buffer) const {
    return quantized_ ? buffer : reinterpret_cast<float*>(tensor) + first;
  }

  void write(const float* values, uint8_t* tensor, int64_t first, int64_t count) const {
    if (quantized_) return simd_->quantize(values, 1 / scale_, zero_, tensor + first, count);
    float* target = reinterpret_cast<float*>(tensor) + first;
    if (target != values) std::memcpy(target, values, count * sizeof(float));
  }

 private:
  static bool holds_levels(const Encoding& encoding) {
    ensure(encoding.plain() || encoding.is_uint8(), "a kernel was given an encoding that it cannot read");
    return encoding.is_uint8();
  }

  const simd::Routines* simd_;
  bool quantized_;
  float scale_;
  int32_t zero_;
};

}  // namespace omf
