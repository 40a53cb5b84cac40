#include "runtime-lite/backends/opencl/library.h"

#include <dlfcn.h>

namespace omf::opencl {

Library::Library() {
  // Phones have the first name, and Linux without development files the second. It is never closed, since drivers start
  // threads of their own.
  void* library = ::dlopen("libOpenCL.so", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) library = ::dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) unsupported("this system has no OpenCL");
  const auto find = [&](const char* name) {
    void* function = ::dlsym(library, name);
    if (function == nullptr) unsupported("this system's OpenCL lacks ", name);
    return function;
  };
#define OMF_LOAD(name) name = reinterpret_cast<decltype(name)>(find("cl" #name));  // NOLINT(bugprone-macro-parentheses)
  OMF_OPENCL_FUNCTIONS(OMF_LOAD)
#undef OMF_LOAD
}

}  // namespace omf::opencl
