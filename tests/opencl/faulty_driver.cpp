// Takes the name libOpenCL.so, and passes everything on to the system's library, with faults on request.

#include "opencl/faulty_driver.h"

#define CL_TARGET_OPENCL_VERSION 120
#pragma GCC visibility push(default)
#include <CL/cl.h>
#pragma GCC visibility pop
#include <dlfcn.h>

#include <cstring>
#include <string>

static omf::test::DriverFaults faults;

template <class Function>
static Function* real(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

extern "C" {

__attribute__((visibility("default"))) omf::test::DriverFaults* driver_faults() { return &faults; }

cl_int clGetPlatformIDs(cl_uint num_entries, cl_platform_id* platforms, cl_uint* num_platforms) {
  constexpr cl_int kNoDriver = -1001;  // As the ICD loader says it.
  return faults.has_no_device ? kNoDriver : real(clGetPlatformIDs, __func__)(num_entries, platforms, num_platforms);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size, void* param_value,
                       size_t* param_value_size_ret) {
  if (param_name != CL_DEVICE_TYPE)
    return real(clGetDeviceInfo, __func__)(device, param_name, param_value_size, param_value, param_value_size_ret);
  *static_cast<cl_device_type*>(param_value) = faults.poses_as_gpu ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU;
  return CL_SUCCESS;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** strings, const size_t* lengths,
                                     cl_int* errcode_ret) {
  std::string source = strings[0];
  const auto insert_before = [&](const char* text, const char* inserted) {
    const size_t at = text == nullptr ? std::string::npos : source.find(text);
    if (at != std::string::npos) source.insert(at, inserted);
  };
  insert_before(faults.fails_to_build, "\n#error no such thing\n");
  insert_before(faults.computes_wrongly, "-");
  const char* changed = source.c_str();
  return real(clCreateProgramWithSource, __func__)(context, count, &changed, lengths, errcode_ret);
}

cl_int clEnqueueWriteBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write, size_t offset,
                            size_t size, const void* ptr, cl_uint num_events_in_wait_list,
                            const cl_event* event_wait_list, cl_event* event) {
  ++faults.transfers;
  return real(clEnqueueWriteBuffer, __func__)(command_queue, buffer, blocking_write, offset, size, ptr,
                                              num_events_in_wait_list, event_wait_list, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_read, size_t offset,
                           size_t size, void* ptr, cl_uint num_events_in_wait_list, const cl_event* event_wait_list,
                           cl_event* event) {
  ++faults.transfers;
  if (faults.fails_runs) {
    std::memset(ptr, 0xFF, size);
    return CL_OUT_OF_RESOURCES;
  }
  return real(clEnqueueReadBuffer, __func__)(command_queue, buffer, blocking_read, offset, size, ptr,
                                             num_events_in_wait_list, event_wait_list, event);
}
}
