#include "runtime-lite/backends/nnrt/library.h"

#include <dlfcn.h>

namespace omf::nnrt {

Library::Library() {
  // Never closed, since drivers start threads of their own.
  void* runtime = ::dlopen("libneural_network_runtime.so", RTLD_NOW | RTLD_LOCAL);
  if (runtime == nullptr) unsupported("this system has no Neural Network Runtime");
  const auto find = [&](const char* name) {
    void* function = ::dlsym(runtime, name);
    void* core = function == nullptr ? ::dlopen("libneural_network_core.so", RTLD_NOW | RTLD_LOCAL) : nullptr;
    if (core != nullptr) function = ::dlsym(core, name);
    if (function == nullptr) unsupported("the Neural Network Runtime is too old: it lacks ", name);
    return function;
  };
#define OMF_LOAD(name, ...) \
  name = reinterpret_cast<decltype(name)>(find("OH_NN" #name));  // NOLINT(bugprone-macro-parentheses)
  OMF_NNRT_FUNCTIONS(OMF_LOAD)
#undef OMF_LOAD

  const size_t* ids = nullptr;
  uint32_t count = 0;
  check(Device_GetAllDevicesID(&ids, &count), "list its devices");
  for (uint32_t index = 0; index < count; ++index) {
    int type = 0;
    device = ids[index];
    if (Device_GetType(device, &type) == 0 && type == kAccelerator) return;
  }
  unsupported("this system has no NPU");
}

}  // namespace omf::nnrt
