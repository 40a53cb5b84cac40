#include <algorithm>
#include <mutex>
#include <optional>

#include "runtime-lite/backends/nnrt/graph.h"
#include "runtime-lite/backends/registry.h"
#include "runtime-lite/unfuse.h"

namespace omf::nnrt {
namespace {

constexpr const char* kUnsupported = "the device does not support it";

/// The device's copies of a graph's inputs, or of its outputs.
struct Ports {
  std::vector<TensorId> ids;
  std::vector<std::shared_ptr<DeviceTensor>> owners;
  std::vector<DeviceTensor*> tensors;
  std::vector<void*> buffers;
};

/// The message of the Error that `action` throws, or nothing.
template <class Action>
std::string failure_of(Action action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

/// A model that has been built for a device.
struct Compiled {
  Library library;
  size_t device;
  std::shared_ptr<Model> model;
  std::shared_ptr<Compilation> compilation;
  std::vector<TensorId> inputs, outputs;
};

std::shared_ptr<Compilation> build(const Library& library, const Graph& graph, size_t device, bool in_fp16) {
  // No cache folder is set: compiled files would hold an encrypted model's weights in the clear.
  auto compilation =
      own(library.Compilation_Construct(graph.model.get()), library.Compilation_Destroy, "a compilation");
  check(library.Compilation_SetDevice(compilation.get(), device), "choose the device");
  if (in_fp16) check(library.Compilation_EnableFloat16(compilation.get(), true), "enable FP16");
  check(library.Compilation_Build(compilation.get()), "build the model");
  return compilation;
}

std::shared_ptr<Compilation> build_for(const Library& library, const Graph& graph, const Accelerator& device,
                                       bool allows_fp16) {
  const std::vector<bool> supported = graph.supported(device);
  require(std::count(supported.begin(), supported.end(), false) == 0, kUnsupported);
  // Only the build tells whether a device has FP16, and a compilation cannot be built twice.
  std::shared_ptr<Compilation> compilation;
  if (allows_fp16 && graph.has_floats) failure_of([&] { compilation = build(library, graph, device.id, true); });
  return compilation != nullptr ? compilation : build(library, graph, device.id, false);
}

/// For the first accelerator that can.
Compiled compile_for_device(const Partition& partition, const Program& program) {
  const Library library;
  const Graph graph(library, program, partition.first, partition.count);
  std::string failures;
  for (const Accelerator& device : library.accelerators) {
    try {
      const auto compilation = build_for(library, graph, device, partition.half_precision);
      return {library, device.id, graph.model, compilation, graph.inputs, graph.outputs};
    } catch (const Error& error) {
      failures += cat(failures.empty() ? "" : "; ", device.name, ": ", error.what());
    }
  }
  fail(failures);
}

/// Per operation, why no accelerator takes it, or nothing.
std::vector<std::string> ask_devices(const Library& library, const Program& program, size_t first, size_t count) {
  std::optional<Graph> graph;
  const std::string untranslated = failure_of([&] { graph.emplace(library, program, first, count); });
  std::vector<std::string> reasons(count, graph ? kUnsupported : untranslated);
  if (!graph) return reasons;
  for (const Accelerator& device : library.accelerators) {
    std::vector<bool> supported(count);
    const std::string failure = failure_of([&] { supported = graph->supported(device); });
    for (size_t index = 0; index < count; ++index) {
      if (supported[index]) reasons[index].clear();
      if (!reasons[index].empty() && !failure.empty()) reasons[index] = cat(device.name, ": ", failure);
    }
  }
  return reasons;
}

/// One session's executor and buffers, so that sessions need not take turns.
class DeviceInstance final : public PartitionInstance {
 public:
  DeviceInstance(const Compiled& compiled, const Program& program)
      : library_(compiled.library),
        device_(compiled.device),
        program_(program),
        executor_(
            own(library_.Executor_Construct(compiled.compilation.get()), library_.Executor_Destroy, "an executor")),
        inputs_(create_ports(compiled.inputs, library_.Executor_CreateInputTensorDesc)),
        outputs_(create_ports(compiled.outputs, library_.Executor_CreateOutputTensorDesc)) {}

  void run(const Workspace& workspace, const Observer& /*observer*/) override {
    for (size_t index = 0; index < inputs_.ids.size(); ++index) {
      copy_across(program_.type(inputs_.ids[index]), workspace.addresses[inputs_.ids[index]], inputs_.buffers[index]);
    }
    check(library_.Executor_RunSync(executor_.get(), inputs_.tensors.data(), inputs_.tensors.size(),
                                    outputs_.tensors.data(), outputs_.tensors.size()),
          "run");
    for (size_t index = 0; index < outputs_.ids.size(); ++index) {
      copy_across(program_.type(outputs_.ids[index]), outputs_.buffers[index],
                  workspace.addresses[outputs_.ids[index]]);
    }
  }

 private:
  Ports create_ports(const std::vector<TensorId>& ids, TensorDesc* (*describe)(const Executor*, size_t)) const {
    Ports ports{ids};
    for (const TensorId id : ids) {
      const auto description =
          own(describe(executor_.get(), ports.tensors.size()), library_.TensorDesc_Destroy, "a port");
      ports.owners.push_back(
          own(library_.Tensor_Create(device_, description.get()), library_.Tensor_Destroy, "a buffer"));
      ports.tensors.push_back(ports.owners.back().get());
      ports.buffers.push_back(library_.Tensor_GetDataBuffer(ports.tensors.back()));
      size_t bytes = 0;
      check(library_.Tensor_GetSize(ports.tensors.back(), &bytes), "size a buffer");
      require(ports.buffers.back() != nullptr && static_cast<int64_t>(bytes) >= program_.type(id).bytes(),
              "NNRt gave a buffer of the wrong size");
    }
    return ports;
  }

  const Library& library_;
  size_t device_;
  const Program& program_;
  std::shared_ptr<Executor> executor_;
  Ports inputs_, outputs_;
};

class DevicePartition final : public CompiledPartition {
 public:
  DevicePartition(const Partition& partition, const Program& program)
      : program_(program), compiled_(compile_for_device(partition, program)) {}

  int64_t scratch_bytes() const override { return 0; }

  std::unique_ptr<PartitionInstance> new_instance() const override {
    const std::lock_guard<std::mutex> lock(mutex_);
    return std::make_unique<DeviceInstance>(compiled_, program_);
  }

 private:
  const Program& program_;
  Compiled compiled_;
  mutable std::mutex mutex_;  ///< NNRt does not promise that a compilation can serve two threads.
};

class NnrtBackend final : public Backend {
 public:
  bool runs_on_host() const override { return false; }

  std::vector<std::string> objections(const Partition& partition, const CompileContext& context) const override {
    const std::lock_guard<std::mutex> lock(building_);
    std::optional<Library> library;
    std::vector<std::string> reasons(partition.count, failure_of([&] { library.emplace(); }));
    if (!library) return reasons;

    std::vector<TensorSlot> tensors = context.program.tensors;
    for (size_t index = 0; index < reasons.size(); ++index) {
      reasons[index] = failure_of([&] {
        for (const Operation& step : unfuse(context.program.operations[partition.first + index], tensors))
          translate(step, tensors);
      });
    }
    // The device can only be asked about a finished model, so each stretch that translates becomes one.
    for (size_t begin = 0, end = 0; begin < reasons.size(); begin = end + 1) {
      end = begin;
      while (end < reasons.size() && reasons[end].empty()) ++end;
      if (end == begin) continue;
      const std::vector<std::string> answers =
          ask_devices(*library, context.program, partition.first + begin, end - begin);
      std::copy(answers.begin(), answers.end(), reasons.begin() + static_cast<ptrdiff_t>(begin));
    }
    return reasons;
  }

  std::unique_ptr<CompiledPartition> compile(const Partition& partition, const CompileContext& context) const override {
    const std::lock_guard<std::mutex> lock(building_);
    return std::make_unique<DevicePartition>(partition, context.program);
  }

 private:
  mutable std::mutex building_;
};

}  // namespace
}  // namespace omf::nnrt

const omf::Backend& omf::backends::nnrt() {
  static const omf::nnrt::NnrtBackend backend;
  return backend;
}
