#include <cstring>
#include <mutex>

#include "runtime-lite/backends/opencl/context.h"
#include "runtime-lite/backends/opencl/launch.h"
#include "runtime-lite/backends/registry.h"

namespace omf::opencl {
namespace {

/// A tensor that a run copies to or from the arena.
struct Transfer {
  TensorId id;
  size_t offset, bytes;
};

/// A stretch of operations, with its programs built and its constants on the device.
struct Stretch {
  struct Step {
    cl_program program;  ///< The device owns it.
    std::string arguments;
    int work_items;
  };

  std::shared_ptr<Context> device;
  std::vector<Step> steps;
  std::vector<Transfer> inputs, outputs;
  Owned<cl_mem> constants;
  size_t arena_bytes = 0;
};

Stretch build_stretch(const std::shared_ptr<Context>& device, const Program& program, const Partition& range,
                      bool halves) {
  Stretch stretch{device};
  MemoryPlan memory(program, range, halves);
  for (size_t index = range.first; index < range.first + range.count; ++index) {
    for (const Launch& launch : launches_for(program, program.operations[index], memory))
      stretch.steps.push_back({device->program(launch.source), launch.arguments, launch.work_items});
  }
  const auto transfer_of = [&](TensorId id) {
    return Transfer{id, static_cast<size_t>(memory.place_of(id).offset), static_cast<size_t>(program.type(id).bytes())};
  };
  for (const TensorId id : memory.inputs()) stretch.inputs.push_back(transfer_of(id));
  for (const TensorId id : memory.outputs()) stretch.outputs.push_back(transfer_of(id));
  const std::vector<uint8_t> constants = memory.take_constants();
  stretch.constants = device->new_buffer(constants.size(), constants.data());
  stretch.arena_bytes = memory.arena_bytes();
  return stretch;
}

/// One session's queue, arena and kernels. Their arguments are set once, so a run only enqueues them.
class StretchInstance final : public PartitionInstance {
 public:
  explicit StretchInstance(const Stretch& stretch)
      : stretch_(stretch),
        library_(stretch.device->library()),
        queue_(stretch.device->new_queue()),
        arena_(stretch.device->new_buffer(stretch.arena_bytes, nullptr)) {
    for (const Stretch::Step& step : stretch.steps) kernels_.push_back(prepare(step));
    for (const Transfer& output : stretch.outputs) received_.emplace_back(output.bytes);
  }

  void run(const Workspace& workspace, const Observer& /*observer*/) override {
    const cl_int enqueued = enqueue_all(workspace);
    // Also after a failure, since the device may still be reading memory that the CPU is about to use.
    const cl_int finished = library_.Finish(queue_.get());
    check(enqueued, "start a run");
    check(finished, "finish a run");
    for (size_t index = 0; index < received_.size(); ++index)
      std::memcpy(workspace.addresses[stretch_.outputs[index].id], received_[index].data(), received_[index].size());
  }

 private:
  struct Prepared {
    Owned<cl_kernel> kernel;
    size_t work_items, group_size;
  };

  Prepared prepare(const Stretch::Step& step) const {
    const Owned<cl_kernel> kernel =
        create("create a kernel", library_.CreateKernel, library_.ReleaseKernel, step.program, "compute");
    cl_uint position = 0;
    const auto pass = [&](size_t bytes, const void* value) {
      check(library_.SetKernelArg(kernel.get(), position++, bytes, value), "set an argument");
    };
    for (cl_mem buffer : {arena_.get(), stretch_.constants.get()}) pass(sizeof(cl_mem), &buffer);
    pass(sizeof(step.work_items), &step.work_items);
    pass(step.arguments.size(), step.arguments.data());
    const size_t group_size = stretch_.device->group_size(kernel.get());
    return {kernel, static_cast<size_t>(round_up(step.work_items, static_cast<int64_t>(group_size))), group_size};
  }

  /// Gives the first error.
  cl_int enqueue_all(const Workspace& workspace) {
    for (const Transfer& input : stretch_.inputs) {
      const cl_int code = library_.EnqueueWriteBuffer(queue_.get(), arena_.get(), CL_FALSE, input.offset, input.bytes,
                                                      workspace.addresses[input.id], 0, nullptr, nullptr);
      if (code != CL_SUCCESS) return code;
    }
    for (const Prepared& step : kernels_) {
      const cl_int code = library_.EnqueueNDRangeKernel(queue_.get(), step.kernel.get(), 1, nullptr, &step.work_items,
                                                        &step.group_size, 0, nullptr, nullptr);
      if (code != CL_SUCCESS) return code;
    }
    for (size_t index = 0; index < received_.size(); ++index) {
      const Transfer& output = stretch_.outputs[index];
      // It blocks, because only then does a kernel that failed on the device show in the result.
      const cl_int code = library_.EnqueueReadBuffer(queue_.get(), arena_.get(), CL_TRUE, output.offset, output.bytes,
                                                     received_[index].data(), 0, nullptr, nullptr);
      if (code != CL_SUCCESS) return code;
    }
    return CL_SUCCESS;
  }

  const Stretch& stretch_;
  const Library& library_;
  Owned<cl_command_queue> queue_;
  Owned<cl_mem> arena_;
  std::vector<Prepared> kernels_;
  /// Outputs may take the inputs' memory, which the CPU needs whole if it has to take over. So they wait here.
  std::vector<std::vector<uint8_t>> received_;
};

class CompiledStretch final : public CompiledPartition {
 public:
  explicit CompiledStretch(Stretch stretch) : stretch_(std::move(stretch)) {}

  int64_t scratch_bytes() const override { return 0; }
  std::unique_ptr<PartitionInstance> new_instance() const override {
    return std::make_unique<StretchInstance>(stretch_);
  }

 private:
  Stretch stretch_;
};

class OpenclBackend final : public Backend {
 public:
  OpenclBackend(DeviceKinds kinds, bool halves) : kinds_(kinds), halves_(halves) {}

  const char* name() const override { return "opencl"; }
  bool runs_on_host() const override { return false; }

  std::vector<std::string> objections(const Partition& partition, const CompileContext& context) const override {
    const std::string missing = failure_of([&] { choose_device(Library(), kinds_); });
    std::vector<std::string> reasons(partition.count, missing);
    for (uint32_t index = 0; missing.empty() && index < partition.count; ++index) {
      reasons[index] = failure_of([&] {
        MemoryPlan alone(context.program, {partition.device, partition.first + index, 1}, halves_);
        launches_for(context.program, context.program.operations[partition.first + index], alone);
      });
    }
    return reasons;
  }

  std::unique_ptr<CompiledPartition> compile(const Partition& partition, const CompileContext& context) const override {
    return std::make_unique<CompiledStretch>(build_stretch(shared_device(), context.program, partition, halves_));
  }

 private:
  /// It lasts as long as some model uses it.
  std::shared_ptr<Context> shared_device() const {
    const std::lock_guard<std::mutex> lock(opening_);
    std::shared_ptr<Context> device = device_.lock();
    if (device == nullptr) device_ = device = std::make_shared<Context>(kinds_);
    return device;
  }

  DeviceKinds kinds_;
  bool halves_;
  mutable std::mutex opening_;
  mutable std::weak_ptr<Context> device_;
};

template <DeviceKinds kKinds>
const Backend& backend_for(bool halves) {
  static const OpenclBackend in_floats(kKinds, false);
  static const OpenclBackend in_halves(kKinds, true);
  return halves ? in_halves : in_floats;
}

}  // namespace
}  // namespace omf::opencl

const omf::Backend& omf::backends::opencl(bool halves) {
  return omf::opencl::backend_for<omf::opencl::DeviceKinds::kAny>(halves);
}

const omf::Backend& omf::backends::gpu(bool halves) {
  return omf::opencl::backend_for<omf::opencl::DeviceKinds::kGpusOnly>(halves);
}
