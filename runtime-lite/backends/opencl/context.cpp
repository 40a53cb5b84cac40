#include "runtime-lite/backends/opencl/context.h"

#include <algorithm>
#include <vector>

namespace omf::opencl {
namespace {

/// Those of all platforms. A system without drivers answers with an error, which is the same as none.
std::vector<cl_device_id> all_devices(const Library& library) {
  constexpr cl_uint kMost = 16;
  cl_uint count = 0;
  std::vector<cl_platform_id> platforms(kMost);
  if (library.GetPlatformIDs(kMost, platforms.data(), &count) != CL_SUCCESS) return {};
  platforms.resize(std::min(count, kMost));

  std::vector<cl_device_id> all;
  for (cl_platform_id platform : platforms) {
    std::vector<cl_device_id> devices(kMost);
    if (library.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kMost, devices.data(), &count) != CL_SUCCESS) continue;
    all.insert(all.end(), devices.begin(), devices.begin() + std::min(count, kMost));
  }
  return all;
}

}  // namespace

cl_device_id choose_device(const Library& library, DeviceKinds kinds) {
  const std::vector<cl_device_id> devices = all_devices(library);
  if (devices.empty()) unsupported("this system has no OpenCL device");
  for (cl_device_id device : devices) {
    cl_device_type type = 0;
    check(library.GetDeviceInfo(device, CL_DEVICE_TYPE, sizeof(type), &type, nullptr), "describe a device");
    if ((type & CL_DEVICE_TYPE_GPU) != 0 && (type & CL_DEVICE_TYPE_CPU) == 0) return device;
  }
  if (kinds == DeviceKinds::kGpusOnly) unsupported("none of this system's OpenCL devices is a GPU");
  return devices.front();
}

Context::Context(DeviceKinds kinds)
    : id_(choose_device(library_, kinds)),
      context_(create("create a context", library_.CreateContext, library_.ReleaseContext, nullptr, 1, &id_, nullptr,
                      nullptr)) {}

cl_program Context::program(const std::string& source) {
  const std::lock_guard<std::mutex> lock(building_);
  if (const auto known = programs_.find(source); known != programs_.end()) return known->second.get();
  const char* text = source.c_str();
  const Owned<cl_program> built = create("create a program", library_.CreateProgramWithSource, library_.ReleaseProgram,
                                         context_.get(), 1, &text, nullptr);
  const cl_int code = library_.BuildProgram(built.get(), 1, &id_, "-cl-std=CL1.2 -w", nullptr, nullptr);
  if (code != CL_SUCCESS) fail("OpenCL failed to build a kernel (code ", code, ")", build_log(built.get()));
  return programs_.emplace(source, built).first->second.get();
}

std::string Context::build_log(cl_program program) const {
  size_t bytes = 0;
  library_.GetProgramBuildInfo(program, id_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &bytes);
  std::string log(bytes, '\0');
  library_.GetProgramBuildInfo(program, id_, CL_PROGRAM_BUILD_LOG, bytes, log.data(), nullptr);
  const std::string first_line = log.substr(0, log.find_first_of(std::string_view("\n\0", 2)));
  return first_line.empty() ? "" : ": " + first_line;
}

Owned<cl_mem> Context::new_buffer(size_t bytes, const void* content) const {
  const cl_mem_flags flags = content != nullptr ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  return create("allocate memory", library_.CreateBuffer, library_.ReleaseMemObject, context_.get(), flags, bytes,
                const_cast<void*>(content));
}

Owned<cl_command_queue> Context::new_queue() const {
  return create("create a queue", library_.CreateCommandQueue, library_.ReleaseCommandQueue, context_.get(), id_, 0);
}

size_t Context::group_size(cl_kernel kernel) const {
  // A whole number of waves on Mali, Adreno and desktop GPUs. No kernel shares memory in a group, so more gains
  // nothing.
  constexpr size_t kWanted = 64;
  size_t most = 0;
  check(library_.GetKernelWorkGroupInfo(kernel, id_, CL_KERNEL_WORK_GROUP_SIZE, sizeof(most), &most, nullptr),
        "describe a kernel");
  return std::clamp<size_t>(most, 1, kWanted);
}

}  // namespace omf::opencl
