#pragma once

#include <map>
#include <mutex>
#include <string>

#include "runtime-lite/backends/opencl/library.h"

namespace omf::opencl {

enum class DeviceKinds : uint8_t {
  kAny,       ///< A GPU if there is one.
  kGpusOnly,  ///< Never one that is itself a CPU, where our own kernels are faster.
};

/// Throws if the system has none.
cl_device_id choose_device(const Library& library, DeviceKinds kinds);

/// A context on one device, and the programs that have been built in it. Any thread may use it.
class Context {
 public:
  explicit Context(DeviceKinds kinds);

  const Library& library() const { return library_; }
  /// Equal sources are built once. Throws with the compiler's message if the build fails.
  cl_program program(const std::string& source);
  /// With a copy of `content`, if that is not null. Kernels may then only read it.
  Owned<cl_mem> new_buffer(size_t bytes, const void* content) const;
  Owned<cl_command_queue> new_queue() const;
  /// How many work-items to put in a group.
  size_t group_size(cl_kernel kernel) const;

 private:
  std::string build_log(cl_program program) const;

  Library library_;
  cl_device_id id_;
  Owned<cl_context> context_;
  std::mutex building_;
  std::map<std::string, Owned<cl_program>> programs_;
};

}  // namespace omf::opencl
