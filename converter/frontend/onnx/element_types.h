#pragma once

#include <optional>
#include <string>

#include "converter/frontend/lowering/import_builder.h"

// ONNX's element types, by their numbers in TensorProto.DataType. The ONNX library that we build with may be too old to
// know them all.

namespace omf {

constexpr int64_t kOnnxFloat = 1;
constexpr int64_t kOnnxUint8 = 2;
constexpr int64_t kOnnxFloat16 = 10;
constexpr int64_t kOnnxDouble = 11;
constexpr int64_t kOnnxBfloat16 = 16;

/// The element type that stands for an ONNX one in ports and casts, with double as float32. Throws if there is none.
DType dtype_from_onnx(int64_t onnx_type);

/// An integer type that the core lacks. Constants and quantized tensors may have it, and are held as int32.
struct NarrowInteger {
  int32_t bits;
  bool is_signed;

  LevelRange range() const {
    const int32_t lowest = is_signed ? -(1 << (bits - 1)) : 0;
    return {.dtype = DType::kInt32, .lowest = lowest, .highest = lowest + (1 << bits) - 1};
  }
  /// The number at `index` of bytes that hold them back to back, with the earlier in the lower bits.
  int32_t read(const uint8_t* bytes, int64_t index) const;
};

std::optional<NarrowInteger> narrow_integer(int64_t onnx_type);

}  // namespace omf
