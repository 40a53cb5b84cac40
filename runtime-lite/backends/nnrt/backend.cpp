#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

#include "runtime-lite/backends/nnrt/graph.h"
#include "runtime-lite/backends/nnrt/legalize.h"
#include "runtime-lite/backends/registry.h"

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

/// NNRt must not build graphs from several threads at once.
std::mutex building;

/// How a model is built.
struct BuildOptions {
  size_t device = 0;
  bool in_fp16 = false;
  Performance performance = Performance::kDefault;
};

/// A model that has been built for a device.
struct Compiled {
  Library library;
  BuildOptions options;
  std::shared_ptr<Model> model;
  std::shared_ptr<Compilation> compilation;
  std::vector<TensorId> inputs, outputs;
};

/// Only the build tells whether a device has FP16 or performance modes. A compilation cannot be built twice.
std::shared_ptr<Compilation> build(const Library& library, const Model& model, const BuildOptions& options) {
  // No cache folder is set: compiled files would hold an encrypted model's weights in the clear.
  auto compilation = own(library.Compilation_Construct(&model), library.Compilation_Destroy, "a compilation");
  check(library.Compilation_SetDevice(compilation.get(), options.device), "choose the device");
  if (options.in_fp16) check(library.Compilation_EnableFloat16(compilation.get(), true), "enable FP16");
  if (options.performance != Performance::kDefault) {
    // Performance has the values of OH_NN_PerformanceMode.
    check(library.Compilation_SetPerformanceMode(compilation.get(), static_cast<int>(options.performance)),
          "set the performance mode");
  }
  check(library.Compilation_Build(compilation.get()), "build the model");
  return compilation;
}

Compiled build_for(const Library& library, const Graph& graph, const Accelerator& device, bool allows_fp16) {
  const std::vector<bool> supported = graph.supported(device);
  require(std::count(supported.begin(), supported.end(), false) == 0, kUnsupported);
  Compiled compiled{library,      {device.id, allows_fp16 && graph.has_floats}, graph.model, {}, graph.inputs,
                    graph.outputs};
  const auto attempt = [&] { compiled.compilation = build(library, *graph.model, compiled.options); };
  if (compiled.options.in_fp16 && failure_of(attempt).empty()) return compiled;
  compiled.options.in_fp16 = false;
  attempt();
  return compiled;
}

/// For the first accelerator that can.
Compiled compile_for_device(const Partition& partition, const Program& program) {
  const Library library;
  const Graph graph(library, program, partition.first, partition.count);
  std::string failures;
  for (const Accelerator& device : library.accelerators) {
    try {
      return build_for(library, graph, device, partition.half_precision);
    } catch (const Error& error) {
      failures += cat(failures.empty() ? "" : "; ", device.name, ": ", error.what());
    }
  }
  fail(failures);
}

/// Why an operation cannot be put to NNRt at all, or nothing. What it appends to `tensors` is of no further use.
std::string why_untranslatable(const Operation& operation, std::vector<TensorSlot>& tensors) {
  return failure_of([&] {
    for (const Operation& step : legalize(operation, tensors)) translate(step, tensors);
  });
}

/// Per operation, whether every accelerator says that it does not take it. If the question itself fails, one operation
/// may be to blame for that. None is rejected then: compiling fails in the same way, and the loader finds the culprit.
std::vector<bool> rejected_by_devices(const Library& library, const Program& program, size_t first, size_t count) {
  std::vector<bool> rejected(count);
  bool has_answer = false;
  failure_of([&] {
    const Graph graph(library, program, first, count);
    for (const Accelerator& device : library.accelerators) {
      std::vector<bool> supported;
      if (!failure_of([&] { supported = graph.supported(device); }).empty()) continue;
      for (size_t index = 0; index < count; ++index)
        rejected[index] = !supported[index] && (rejected[index] || !has_answer);
      has_answer = true;
    }
  });
  return rejected;
}

/// One session's executor and buffers, so that sessions need not take turns.
class DeviceInstance final : public PartitionInstance {
 public:
  DeviceInstance(const Compiled& compiled, Compilation& compilation, const Program& program)
      : library_(compiled.library),
        device_(compiled.options.device),
        program_(program),
        executor_(own(library_.Executor_Construct(&compilation), library_.Executor_Destroy, "an executor")),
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

  std::unique_ptr<PartitionInstance> new_instance() const override { return new_instance_at(Performance::kDefault); }

  std::unique_ptr<PartitionInstance> new_instance_at(Performance performance) const override {
    const std::lock_guard<std::mutex> lock(mutex_);
    return std::make_unique<DeviceInstance>(compiled_, compilation_at(performance), program_);
  }

 private:
  /// The mode is a setting of the compilation, so each is built when it is first wanted.
  Compilation& compilation_at(Performance performance) const {
    if (performance == Performance::kDefault) return *compiled_.compilation;
    std::shared_ptr<Compilation>& compilation = compilations_[performance];
    if (compilation == nullptr) {
      const std::lock_guard<std::mutex> lock(building);
      BuildOptions options = compiled_.options;
      options.performance = performance;
      const auto attempt = [&] { compilation = build(compiled_.library, *compiled_.model, options); };
      if (!failure_of(attempt).empty()) compilation = compiled_.compilation;
    }
    return *compilation;
  }

  const Program& program_;
  Compiled compiled_;
  mutable std::map<Performance, std::shared_ptr<Compilation>> compilations_;
  mutable std::mutex mutex_;  ///< NNRt does not promise that a compilation can serve two threads.
};

class NnrtBackend final : public Backend {
 public:
  const char* name() const override { return "nnrt"; }
  bool runs_on_host() const override { return false; }

  std::string rule_against(const Operation& operation, std::vector<TensorSlot> tensors) const override {
    return why_untranslatable(operation, tensors);
  }

  std::vector<std::string> objections(const Partition& partition, const CompileContext& context) const override {
    const std::lock_guard<std::mutex> lock(building);
    std::optional<Library> library;
    std::vector<std::string> reasons(partition.count, failure_of([&] { library.emplace(); }));
    if (!library) return reasons;

    std::vector<TensorSlot> tensors = context.program.tensors;
    for (size_t index = 0; index < reasons.size(); ++index) {
      reasons[index] = why_untranslatable(context.program.operations[partition.first + index], tensors);
    }
    // The device can only be asked about a finished model, so each stretch that translates becomes one.
    for (size_t begin = 0, end = 0; begin < reasons.size(); begin = end + 1) {
      end = begin;
      while (end < reasons.size() && reasons[end].empty()) ++end;
      if (end == begin) continue;
      const std::vector<bool> rejected =
          rejected_by_devices(*library, context.program, partition.first + begin, end - begin);
      for (size_t index = begin; index < end; ++index) {
        if (rejected[index - begin]) reasons[index] = kUnsupported;
      }
    }
    return reasons;
  }

  std::unique_ptr<CompiledPartition> compile(const Partition& partition, const CompileContext& context) const override {
    const std::lock_guard<std::mutex> lock(building);
    return std::make_unique<DevicePartition>(partition, context.program);
  }
};

}  // namespace
}  // namespace omf::nnrt

const omf::Backend& omf::backends::nnrt() {
  static const omf::nnrt::NnrtBackend backend;
  return backend;
}
