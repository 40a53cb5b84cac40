#include "converter/frontend/onnx/element_types.h"

#include <array>

namespace omf {
namespace {

struct ElementType {
  const char* name;
  std::optional<DType> dtype;
  std::optional<NarrowInteger> narrow;
};

/// In the order of their numbers.
const std::array<ElementType, 27> kElementTypes{{
    {.name = "undefined"},
    {.name = "float", .dtype = DType::kFloat32},
    {.name = "uint8", .dtype = DType::kUint8},
    {.name = "int8", .dtype = DType::kInt8},
    {.name = "uint16", .narrow = {{16, false}}},
    {.name = "int16", .narrow = {{16, true}}},
    {.name = "int32", .dtype = DType::kInt32},
    {.name = "int64", .dtype = DType::kInt64},
    {.name = "string"},
    {.name = "bool", .dtype = DType::kBool},
    {.name = "float16", .dtype = DType::kFloat16},
    {.name = "double", .dtype = DType::kFloat32},
    {.name = "uint32"},
    {.name = "uint64"},
    {.name = "complex64"},
    {.name = "complex128"},
    {.name = "bfloat16"},
    {.name = "float8e4m3fn"},
    {.name = "float8e4m3fnuz"},
    {.name = "float8e5m2"},
    {.name = "float8e5m2fnuz"},
    {.name = "uint4", .narrow = {{4, false}}},
    {.name = "int4", .narrow = {{4, true}}},
    {.name = "float4e2m1"},
    {.name = "float8e8m0"},
    {.name = "uint2", .narrow = {{2, false}}},
    {.name = "int2", .narrow = {{2, true}}},
}};

bool is_known_type(int64_t onnx_type) { return onnx_type >= 0 && onnx_type < std::ssize(kElementTypes); }

}  // namespace

DType dtype_from_onnx(int64_t onnx_type) {
  if (is_known_type(onnx_type) && kElementTypes[onnx_type].dtype) return *kElementTypes[onnx_type].dtype;
  unsupported("element type ", is_known_type(onnx_type) ? kElementTypes[onnx_type].name : cat(onnx_type),
              " is not supported here; give a model in float32, float16, int8, uint8, int32, int64 or bool");
}

std::optional<NarrowInteger> narrow_integer(int64_t onnx_type) {
  return is_known_type(onnx_type) ? kElementTypes[onnx_type].narrow : std::nullopt;
}

int32_t NarrowInteger::read(const uint8_t* bytes, int64_t index) const {
  const uint8_t* first = bytes + index * bits / 8;
  const int32_t word = bits > 8 ? first[0] | (first[1] << 8) : first[0] >> (index * bits % 8);
  const int32_t value = word & ((1 << bits) - 1);
  return value > range().highest ? value - (1 << bits) : value;
}

}  // namespace omf
