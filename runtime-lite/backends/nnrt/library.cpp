#include "runtime-lite/backends/nnrt/library.h"

#include <dlfcn.h>

#include <algorithm>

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
    const char* name = nullptr;
    if (Device_GetType(ids[index], &type) != 0 || type != kAccelerator) continue;
    if (Device_GetName(ids[index], &name) == 0 && name != nullptr) accelerators.push_back({ids[index], name});
  }
  // A Kirin lists two, in no promised order. "NPU_..." builds graphs, and "HIAI_F" takes only precompiled models.
  const auto takes_no_graphs = [](const Accelerator& device) { return device.name.rfind("HIAI_F", 0) == 0; };
  accelerators.erase(std::remove_if(accelerators.begin(), accelerators.end(), takes_no_graphs), accelerators.end());
  std::stable_partition(accelerators.begin(), accelerators.end(),
                        [](const Accelerator& device) { return device.name.rfind("NPU_", 0) == 0; });
  if (accelerators.empty()) unsupported("this system has no NPU");
}

}  // namespace omf::nnrt
