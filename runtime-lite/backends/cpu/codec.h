#pragma once

#include <array>
#include <cstring>
#include <numeric>

#include "format/bytes.h"
#include "format/error.h"
#include "format/types.h"
#include "runtime-lite/simd/routines.h"
#include "runtime-lite/subnormals.h"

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

/// What each uint8 level becomes, for simd::Routines::look_up.
using LevelTable = std::array<uint8_t, 256>;

/// The table of a function from one uint8 encoding to another. apply(values, count) computes it in place.
template <class Apply>
LevelTable tabulate_levels(const Encoding& from, const Encoding& to, const simd::Routines& simd, Apply apply) {
  const FlushSubnormals as_in_a_run;
  constexpr int64_t kLevels = std::tuple_size_v<LevelTable>;
  std::array<uint8_t, kLevels + kSlackBytes> levels{};
  std::array<float, kLevels + kSlackBytes> values{};
  std::iota(levels.begin(), levels.end(), 0);
  simd.dequantize(levels.data(), from.scale(), from.zero_point, values.data(), kLevels);
  apply(values.data(), kLevels);
  LevelTable table;
  simd.quantize(values.data(), 1 / to.scale(), to.zero_point, table.data(), kLevels);
  return table;
}

}  // namespace omf
