#include "format/limits.h"
#include "runtime-lite/backends/cpu/kernel.h"
#include "runtime-lite/backends/registry.h"
#include "runtime-lite/built_kernels.h"
#include "runtime-lite/half_arithmetic.h"

namespace omf {
namespace {

[[noreturn]] void refuse_left_out(std::string_view kernel) {
  unsupported("this runtime was built without ", kernel, "; add it to OMFORGE_OPERATORS");
}

template <class Operator>
Kernel kernel_if_built(const Operator& op, const KernelSetup& setup) {
  if constexpr (is_built(Operator::kName)) {
    return make_kernel(op, setup);
  } else {
    refuse_left_out(Operator::kName);
  }
}

Kernel prepare(const KernelSetup& setup) {
  const std::vector<TensorId>& results = setup.operation.outputs;
  const auto is_empty = [&](TensorId id) { return setup.program.type(id).elements() == 0; };
  if (std::all_of(results.begin(), results.end(), is_empty)) return {[](const Call&) {}};
  if (!kHasFloatProducts && needs_float_products(setup.program, setup.operation)) refuse_left_out(kFloatProducts);
  Kernel kernel = std::visit([&](const auto& op) { return kernel_if_built(op, setup); }, setup.operation.op);
  require(kernel.scratch_bytes <= limits::kTensorBytes, "it needs too much working memory");
  return kernel;
}

/// What multiplies an operation in FP16, or null if it stays in FP32.
simd::Multiply half_multiply(const Partition& partition, const Operation& operation, const CompileContext& context,
                             bool imitates_device) {
  if (!asks_for_half_arithmetic(partition) || !suits_half_arithmetic(context.program, operation)) return nullptr;
  if (context.simd.multiply_halves != nullptr) return context.simd.multiply_halves;
  return imitates_device ? context.simd.imitate_halves : nullptr;
}

class HostPartition final : public CompiledPartition {
 public:
  HostPartition(const Partition& partition, const CompileContext& context, bool imitates_device)
      : program_(context.program),
        simd_(context.simd),
        first_(partition.first),
        rounds_to_half_(imitates_device && partition.device == Device::kNpu && partition.half_precision) {
    for (size_t index = first_; index < first_ + partition.count; ++index) {
      const Operation& operation = program_.operations[index];
      kernels_.push_back(with_context(operation.name, [&] {
        return prepare({program_, operation, simd_, context.weights,
                        half_multiply(partition, operation, context, imitates_device)});
      }));
    }
  }

  int64_t scratch_bytes() const override {
    int64_t bytes = 0;
    for (const Kernel& kernel : kernels_) bytes = std::max(bytes, kernel.scratch_bytes);
    return bytes;
  }

  std::unique_ptr<PartitionInstance> new_instance() const override { return std::make_unique<Instance>(*this); }

 private:
  /// Kernels keep nothing between runs, and the session brings the memory.
  class Instance final : public PartitionInstance {
   public:
    explicit Instance(const HostPartition& partition) : partition_(partition) {}
    void run(const Workspace& workspace, const Observer& observer) override { partition_.run(workspace, observer); }

   private:
    const HostPartition& partition_;
  };

  void run(const Workspace& workspace, const Observer& observer) const {
    size_t index = first_;
    for (const Kernel& kernel : kernels_) {
      const Operation& operation = program_.operations[index];
      const Call call(workspace, operation);
      with_context(operation.name, [&] { kernel.run(call); });
      // Moving values about cannot add precision.
      if (rounds_to_half_ && quant_rule(operation.op) != QuantRule::kMoves) round_results(operation, call);
      if (observer) observer(index);
      ++index;
    }
  }

  void round_results(const Operation& operation, const Call& call) const {
    for (size_t result = 0; result < operation.outputs.size(); ++result) {
      const TensorType& type = program_.type(operation.outputs[result]);
      if (!type.is_real() || type.is_quantized()) continue;
      call.parallel(type.elements(), type.elements() / 8, [&](int64_t begin, int64_t end, uint8_t*) {
        simd_.round_to_half(call.out<float>(result) + begin, end - begin);
      });
    }
  }

  const Program& program_;
  const simd::Routines& simd_;
  size_t first_;
  bool rounds_to_half_;
  std::vector<Kernel> kernels_;
};

class HostBackend final : public Backend {
 public:
  explicit HostBackend(bool imitates_device) : imitates_device_(imitates_device) {}

  const char* name() const override { return imitates_device_ ? "simulated-npu" : "cpu"; }
  bool runs_on_host() const override { return true; }

  std::vector<std::string> objections(const Partition& partition, const CompileContext& /*context*/) const override {
    return std::vector<std::string>(partition.count);
  }
  std::unique_ptr<CompiledPartition> compile(const Partition& partition, const CompileContext& context) const override {
    return std::make_unique<HostPartition>(partition, context, imitates_device_);
  }

 private:
  bool imitates_device_;
};

}  // namespace

const Backend& backends::cpu() {
  static const HostBackend backend(false);
  return backend;
}

const Backend& backends::simulated_npu() {
  static const HostBackend backend(true);
  return backend;
}

}  // namespace omf
