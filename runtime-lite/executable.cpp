#include "runtime-lite/executable.h"

#include "runtime-lite/backends/cpu/packed_matrix.h"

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
    const Delegate& delegate = partition.device == Device::kNpu ? npu : cpu_delegate();
    delegate.runs_on_host() ? void(add_stage(partition, delegate, context))
                            : add_device_stages(partition, delegate, context);
  }
  keep_only_constants_read_at_run_time();
}

Executable::Stage& Executable::add_stage(const Partition& range, const Delegate& host, const CompileContext& context) {
  Stage& stage = stages_.emplace_back();
  stage.range = range;
  stage.host = host.compile(range, context);
  scratch_bytes_ = std::max(scratch_bytes_, stage.host->scratch_bytes());
  return stage;
}

/// A device refuses a whole graph for one operator, so the partition is cut around those.
void Executable::add_device_stages(const Partition& partition, const Delegate& device, const CompileContext& context) {
  const std::vector<std::string> objections = device.objections(partition, context);
  for (uint32_t begin = 0, end = 0; begin < partition.count; begin = end) {
    int64_t work = 0;
    for (; end < partition.count && objections[end] == objections[begin]; ++end) {
      const Operation& operation = program_.operations[partition.first + end];
      work += multiply_accumulates(operation.op, program_.operands(operation));
    }
    Stage& stage = add_stage({Device::kNpu, partition.first + begin, end - begin, partition.half_precision},
                             cpu_delegate(), context);
    stage.refusal = objections[begin];
    if (stage.refusal.empty() && work == 0 && stage.range.count < partition.count)
      stage.refusal = "too little work to be worth a transfer";
    try {
      if (stage.refusal.empty()) stage.device = device.compile(stage.range, context);
    } catch (const Error& error) {
      stage.refusal = error.what();
    }
  }
}

void Executable::Stage::run(const Workspace& workspace, const Observer& observer) const {
  if (device == nullptr || failed) return host->run(workspace, observer);
  try {
    device->run(workspace, {});
  } catch (const Error&) {
    failed = true;
    return host->run(workspace, observer);
  }
  for (size_t index = 0; observer && index < range.count; ++index) observer(range.first + index);
}

const char* Executable::fallback_reason(size_t operation) const {
  const auto before = [&](const Stage& stage) { return stage.range.first + stage.range.count <= operation; };
  const Stage& stage = *std::partition_point(stages_.begin(), stages_.end(), before);
  if (stage.failed) return "a run failed on the device";
  return stage.refusal.empty() ? nullptr : stage.refusal.c_str();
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

int64_t loaded_weight_bytes(const Model& model, bool has_npu) {
  std::map<const void*, int64_t> constants;
  for (const Program& program : model.programs) {
    for (const Partition& partition : program.partitions) {
      for (size_t index = partition.first; index < partition.first + partition.count; ++index) {
        const Operation& operation = program.operations[index];
        const bool as_stored = (has_npu && partition.device == Device::kNpu) || program.is_integer_layer(operation);
        for (const TensorId id : operation.inputs) {
          if (id == kAbsent || !program.tensors[id].constant) continue;
          int64_t& bytes = constants[program.tensors[id].constant.data<void>()];
          bytes = std::max(bytes, (as_stored ? program.type(id) : program.type(id).decoded()).bytes());
        }
      }
    }
  }
  int64_t total = 0;
  for (const auto& [address, bytes] : constants) total += bytes;
  return total;
}

}  // namespace omf
