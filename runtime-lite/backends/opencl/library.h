#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>

#include "format/error.h"

/// OpenCL 1.2. The library is loaded at run time, so that the same build serves devices that lack it.
namespace omf::opencl {

#define OMF_OPENCL_FUNCTIONS(F) \
  F(GetPlatformIDs)             \
  F(GetDeviceIDs)               \
  F(GetDeviceInfo)              \
  F(CreateContext)              \
  F(ReleaseContext)             \
  F(CreateProgramWithSource)    \
  F(BuildProgram)               \
  F(GetProgramBuildInfo)        \
  F(ReleaseProgram)             \
  F(CreateKernel)               \
  F(SetKernelArg)               \
  F(GetKernelWorkGroupInfo)     \
  F(ReleaseKernel)              \
  F(CreateBuffer)               \
  F(ReleaseMemObject)           \
  F(CreateCommandQueue)         \
  F(EnqueueWriteBuffer)         \
  F(EnqueueNDRangeKernel)       \
  F(EnqueueReadBuffer)          \
  F(Finish)                     \
  F(ReleaseCommandQueue)

struct Library {
  /// Throws if it is missing.
  Library();

#define OMF_DECLARE(name) decltype(&::cl##name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  OMF_OPENCL_FUNCTIONS(OMF_DECLARE)
#undef OMF_DECLARE
};

inline void check(cl_int code, const char* step) {
  require(code == CL_SUCCESS, "OpenCL failed to ", step, " (code ", code, ")");
}

/// Owns a cl_mem, a cl_kernel or the like.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Calls a function whose last parameter receives an error code, and owns what it returns.
template <class Create, class Handle, class... Arguments>
Owned<Handle> create(const char* step, Create function, cl_int (*release)(Handle), Arguments... arguments) {
  cl_int code = CL_SUCCESS;
  Handle handle = function(arguments..., &code);
  check(code, step);
  return {handle, release};
}

}  // namespace omf::opencl
