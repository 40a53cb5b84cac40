#pragma once

#include <string>
#include <vector>

#include "runtime-lite/backends/opencl/memory_plan.h"

namespace omf::opencl {

/// One run of one kernel.
struct Launch {
  std::string source;     ///< A whole program, whose kernel is named "compute".
  std::string arguments;  ///< The bytes of its struct in arguments.h.
  int work_items = 0;
};

/// In the order in which CMakeLists.txt embeds the files.
enum class KernelFile : uint8_t { kLayer, kElementwise, kPool, kResample };

/// The program of a .cl file, behind some lines that specialize it.
std::string kernel_source(KernelFile file, const std::string& definitions);
std::string define(const char* name, const std::string& value);
/// Formulas in OpenCL C. They throw for a function that has none.
std::string activation_formula(UnaryKind kind);
std::string combination_formula(BinaryKind kind);

template <class Arguments>
Launch launch_of(KernelFile file, const std::string& definitions, const Arguments& arguments, int64_t work_items) {
  return {kernel_source(file, definitions),
          {reinterpret_cast<const char*>(&arguments), sizeof(arguments)},
          to_int(work_items)};
}

inline WindowAxis axis_of(const Window& window, int64_t inputs, int64_t outputs) {
  return {to_int(inputs),        to_int(outputs),         to_int(window.size),
          to_int(window.stride), to_int(window.dilation), to_int(window.pad_before)};
}

/// What computes an operation. It adds the constants that it needs to the plan, and throws if the GPU has no kernel.
std::vector<Launch> launches_for(const Program& program, const Operation& operation, MemoryPlan& memory);
Launch layer_launch(const Program& program, const Operation& operation, MemoryPlan& memory);

}  // namespace omf::opencl
