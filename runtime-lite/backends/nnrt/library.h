#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "format/error.h"
#include "runtime-lite/backends/nnrt/codes.h"

/// OpenHarmony's Neural Network Runtime, API 12. It is loaded at run time, so its declarations are repeated here.
namespace omf::nnrt {

struct Model;
struct Compilation;
struct Executor;
struct TensorDesc;
struct DeviceTensor;
struct QuantParam;
struct Indices {
  const uint32_t* data;
  uint32_t size;
};

enum class DataType : int { kBool = 1, kInt8 = 2, kInt32 = 4, kInt64 = 5, kFloat32 = 11 };
enum class Format : int { kNone = 0, kNhwc = 2 };
constexpr int kAccelerator = 3;

/// Each function's name without "OH_NN", its result and its parameters. A result of type int is 0 for success.
#define OMF_NNRT_FUNCTIONS(F)                                                                      \
  F(Device_GetAllDevicesID, int, const size_t**, uint32_t*)                                        \
  F(Device_GetType, int, size_t, int*)                                                             \
  F(Device_GetName, int, size_t, const char**)                                                     \
  F(TensorDesc_Create, TensorDesc*, void)                                                          \
  F(TensorDesc_Destroy, int, TensorDesc**)                                                         \
  F(TensorDesc_SetDataType, int, TensorDesc*, DataType)                                            \
  F(TensorDesc_SetShape, int, TensorDesc*, const int32_t*, size_t)                                 \
  F(TensorDesc_SetFormat, int, TensorDesc*, Format)                                                \
  F(QuantParam_Create, QuantParam*, void)                                                          \
  F(QuantParam_SetScales, int, QuantParam*, const double*, size_t)                                 \
  F(QuantParam_SetZeroPoints, int, QuantParam*, const int32_t*, size_t)                            \
  F(QuantParam_SetNumBits, int, QuantParam*, const uint32_t*, size_t)                              \
  F(QuantParam_Destroy, int, QuantParam**)                                                         \
  F(Model_Construct, Model*, void)                                                                 \
  F(Model_AddTensorToModel, int, Model*, const TensorDesc*)                                        \
  F(Model_SetTensorData, int, Model*, uint32_t, const void*, size_t)                               \
  F(Model_SetTensorQuantParams, int, Model*, uint32_t, QuantParam*)                                \
  F(Model_SetTensorType, int, Model*, uint32_t, Tag)                                               \
  F(Model_AddOperation, int, Model*, OperatorType, const Indices*, const Indices*, const Indices*) \
  F(Model_SpecifyInputsAndOutputs, int, Model*, const Indices*, const Indices*)                    \
  F(Model_Finish, int, Model*)                                                                     \
  F(Model_GetAvailableOperations, int, Model*, size_t, const bool**, uint32_t*)                    \
  F(Model_Destroy, void, Model**)                                                                  \
  F(Compilation_Construct, Compilation*, const Model*)                                             \
  F(Compilation_SetDevice, int, Compilation*, size_t)                                              \
  F(Compilation_EnableFloat16, int, Compilation*, bool)                                            \
  F(Compilation_SetPerformanceMode, int, Compilation*, int)                                        \
  F(Compilation_Build, int, Compilation*)                                                          \
  F(Compilation_Destroy, void, Compilation**)                                                      \
  F(Executor_Construct, Executor*, Compilation*)                                                   \
  F(Executor_CreateInputTensorDesc, TensorDesc*, const Executor*, size_t)                          \
  F(Executor_CreateOutputTensorDesc, TensorDesc*, const Executor*, size_t)                         \
  F(Executor_RunSync, int, Executor*, DeviceTensor**, size_t, DeviceTensor**, size_t)              \
  F(Executor_Destroy, void, Executor**)                                                            \
  F(Tensor_Create, DeviceTensor*, size_t, TensorDesc*)                                             \
  F(Tensor_GetDataBuffer, void*, const DeviceTensor*)                                              \
  F(Tensor_GetSize, int, const DeviceTensor*, size_t*)                                             \
  F(Tensor_Destroy, int, DeviceTensor**)

struct Accelerator {
  size_t id = 0;
  std::string name;
};

/// The library's functions, and the devices that can build a graph.
struct Library {
  /// Throws if either is missing.
  Library();

#define OMF_DECLARE(name, result, ...) result (*name)(__VA_ARGS__) = nullptr;  // NOLINT(bugprone-macro-parentheses)
  OMF_NNRT_FUNCTIONS(OMF_DECLARE)
#undef OMF_DECLARE
  std::vector<Accelerator> accelerators;  ///< In the order in which to try them.
};

inline void check(int code, const char* step) { require(code == 0, "NNRt failed to ", step, " (code ", code, ")"); }

template <class T, class Result>
std::shared_ptr<T> own(T* object, Result (*destroy)(T**), const char* what) {
  require(object != nullptr, "NNRt failed to create ", what);
  return {object, [destroy](T* dying) { destroy(&dying); }};
}

}  // namespace omf::nnrt
