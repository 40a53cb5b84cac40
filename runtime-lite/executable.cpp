#include "runtime-lite/executable.h"

#include "runtime-lite/kernels/packed_matrix.h"

namespace omf {
namespace {

bool is_packed_at_load(const Op& op, size_t operand) {
  if (as_layer(op) != nullptr) return operand != Layer::kInput && operand != Layer::kResidual;
  return std::holds_alternative<Recurrent>(op) && (operand == Recurrent::kWeights || operand == Recurrent::kBias);
}

}  // namespace

Executable::Executable(Program program, const LoadOptions& options) : program_(std::move(program)) {
  WeightCache own_cache;
  const CompileContext context{program_, options.simd != nullptr ? *options.simd : simd::preferred(),
                               options.weights != nullptr ? *options.weights : own_cache};
  const Delegate& npu = options.npu != nullptr ? *options.npu : simulated_npu_delegate();
  for (const Partition& partition : program_.partitions) {
    std::unique_ptr<CompiledPartition> compiled;
    if (partition.device == Device::kNpu) compiled = npu.compile(partition, context);
    if (compiled == nullptr) compiled = cpu_delegate().compile(partition, context);
    scratch_bytes_ = std::max(scratch_bytes_, compiled->scratch_bytes());
    partitions_.push_back(std::move(compiled));
  }
  keep_only_constants_read_at_run_time();
}

void Executable::keep_only_constants_read_at_run_time() {
  // A small constant is copied, so that it does not keep the whole weights segment alive.
  constexpr int64_t kSmallBytes = 256 << 10;
  constants_.resize(program_.tensors.size());
  const auto keep = [&](TensorId id) {
    if (id == kAbsent || !program_.tensors[id].constant || constants_[id]) return;
    const Tensor& stored = program_.tensors[id].constant;
    const Tensor value = stored.type().is_quantized() ? stored : stored.decoded();
    constants_[id] = value.type().bytes() <= kSmallBytes ? Tensor::copy_of(value.type(), value.data<void>()) : value;
  };
  for (const Operation& operation : program_.operations) {
    for (size_t operand = 0; operand < operation.inputs.size(); ++operand) {
      if (!is_packed_at_load(operation.op, operand)) keep(operation.inputs[operand]);
    }
  }
  for (const Port& port : program_.outputs) {
    keep(port.tensor);
    keep(port.row_count);
  }
  for (TensorSlot& slot : program_.tensors) {
    if (slot.constant) slot = {slot.type};
  }
}

std::vector<std::unique_ptr<Executable>> load_programs(std::vector<Program> programs, LoadOptions options) {
  WeightCache cache;
  if (options.weights == nullptr) options.weights = &cache;
  std::vector<std::unique_ptr<Executable>> executables;
  executables.reserve(programs.size());
  for (Program& program : programs) executables.push_back(std::make_unique<Executable>(std::move(program), options));
  return executables;
}

}  // namespace omf
