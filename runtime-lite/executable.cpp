#include "runtime-lite/executable.h"

#include <map>

#include "format/bodies.h"
#include "format/packed_operands.h"
#include "runtime-lite/assignment.h"
#include "runtime-lite/backends/cpu/winograd.h"

namespace omf {
namespace {

/// What a loaded model needs of one constant.
struct HeldConstant {
  int64_t stored_bytes = 0;
  bool is_read_packed = false;
  int64_t prepared_bytes = 0;  ///< Of the copy that is made for any other reader.
};

/// By the address of their bytes, which programs share.
using HeldConstants = std::map<const void*, HeldConstant>;

/// The size of the copy that the CPU makes of an operand which it does not read packed.
int64_t prepared_bytes_of(const Program& program, const Operation& operation, size_t operand) {
  const TensorType& type = program.type(operation.inputs[operand]);
  if (has_int8_products(operation.op, program.operands(operation))) return type.bytes();
  const bool is_transformed = as_layer(operation.op) != nullptr && operand == Layer::kWeights &&
                              suits_winograd(layer_geometry(operation.op, program.operands(operation)),
                                             program.type(operation.inputs[Layer::kInput]));
  return is_transformed ? winograd_weight_bytes(type.decoded().bytes()) : type.decoded().bytes();
}

/// A program with ranges keeps all its stored constants, so a plain table needs no second place.
bool is_read_in_place(const Program& program, const Operation& operation, size_t operand) {
  return !program.ranges.empty() && operand_role(operation.op, operand) != OperandRole::kPackedConstant &&
         program.type(operation.inputs[operand]).encoding.plain();
}

HeldConstants held_constants(const std::vector<Program>& programs) {
  std::vector<const Program*> all;
  for (const Program& program : programs) list_with_bodies(program, all);
  HeldConstants constants;
  for (const Program* listed : all) {
    const Program& program = *listed;
    for (const Operation& operation : program.operations) {
      for (size_t operand = 0; operand < operation.inputs.size(); ++operand) {
        const TensorId id = operation.inputs[operand];
        if (id == kAbsent || !program.tensors[id].constant) continue;
        const TensorType& type = program.type(id);
        HeldConstant& held = constants[program.tensors[id].constant.data<void>()];
        held.stored_bytes = std::max(held.stored_bytes, type.bytes());
        if (reads_packed(operation.op, operand, type)) {
          held.is_read_packed = true;
        } else if (!is_read_in_place(program, operation, operand)) {
          held.prepared_bytes = std::max(held.prepared_bytes, prepared_bytes_of(program, operation, operand));
        }
      }
    }
  }
  return constants;
}

/// Packed weights that are read where they lie keep the whole weights segment in memory. That is best if they are most
/// of it, as loading then copies next to nothing. Otherwise they are copied, so that the rest can be freed.
bool keeps_weights_segment(const HeldConstants& constants) {
  constexpr int64_t kPackedBytesPerOther = 8;
  int64_t packed = 0;
  int64_t others = 0;
  for (const auto& [address, held] : constants) (held.is_read_packed ? packed : others) += held.stored_bytes;
  return packed > kPackedBytesPerOther * others;
}

void copy_packed_weights(std::vector<Program>& programs) {
  std::map<std::pair<const void*, size_t>, Bytes> copies;
  for (Program& program : programs) {
    for (TensorSlot& slot : program.tensors) {
      if (!slot.type.encoding.is_packed()) continue;
      const Bytes stored = slot.constant.bytes();
      Bytes& copy = copies[{stored.data(), stored.size()}];
      if (copy.data() == nullptr) copy = Bytes::copy_of(stored.data(), stored.size());
      slot.constant = Tensor(slot.type, copy);
    }
  }
}

}  // namespace

Executable::Executable(Program program, const LoadOptions& options)
    : program_(std::move(program)), simd_(options.simd != nullptr ? *options.simd : simd::preferred()) {
  WeightCache own_cache;
  if (!program_.ranges.empty()) lasting_weights_ = std::make_unique<WeightCache>(WeightCache::Keeps::kAll);
  WeightCache* weights = lasting_weights_ != nullptr ? lasting_weights_.get() : options.weights;
  const CompileContext context{program_, simd_, weights != nullptr ? *weights : own_cache};
  keep_constants_read_at_run_time();
  Assignment assignment = assign_to_backends(options, context, constants_);
  refusals_ = std::move(assignment.refusals);
  for (Assignment::Stretch& stretch : assignment.stretches) {
    Stage& stage = stages_.emplace_back();
    stage.range = stretch.range;
    stage.device = std::move(stretch.compiled);
    stage.host = stretch.host->compile(stretch.range, context);
    stage.backend = (stretch.device != nullptr ? stretch.device : stretch.host)->name();
    scratch_bytes_ = std::max(scratch_bytes_, stage.host->scratch_bytes());
  }
  if (!program_.ranges.empty()) return;  // Kernels for other lengths are prepared from the constants.
  release_constants(program_);
}

const Executable::Stage& Executable::stage_of(size_t operation) const {
  const auto before = [&](const Stage& stage) { return stage.range.first + stage.range.count <= operation; };
  return *std::partition_point(stages_.begin(), stages_.end(), before);
}

const char* Executable::backend_of(size_t operation) const {
  const Stage& stage = stage_of(operation);
  return stage.failure != nullptr ? "cpu" : stage.backend;
}

const char* Executable::fallback_reason(size_t operation) const {
  if (const char* failure = stage_of(operation).failure) return failure;
  return refusals_[operation].empty() ? nullptr : refusals_[operation].c_str();
}

std::vector<PlacedOperation> Executable::placed_operations() const {
  std::vector<PlacedOperation> placed;
  for (size_t index = 0; index < program_.operations.size(); ++index) {
    const char* reason = fallback_reason(index);
    placed.push_back({backend_of(index), reason != nullptr ? reason : ""});
  }
  return placed;
}

void Executable::keep_constants_read_at_run_time() {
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
      const TensorId id = operation.inputs[operand];
      const bool is_held_by_kernel = operand_role(operation.op, operand) == OperandRole::kPackedConstant ||
                                     (id != kAbsent && reads_packed(operation.op, operand, program_.type(id)));
      if (!is_held_by_kernel) keep(id);
    }
  }
  for (const Port& port : program_.outputs) {
    keep(port.tensor);
    keep(port.row_count);
  }
  for (const State& state : program_.states) {
    keep(state.output);
    keep(state.initial);
  }
}

std::vector<std::unique_ptr<Executable>> load_programs(std::vector<Program> programs, LoadOptions options) {
  if (!keeps_weights_segment(held_constants(programs))) copy_packed_weights(programs);
  WeightCache cache;
  if (options.weights == nullptr) options.weights = &cache;
  std::vector<std::unique_ptr<Executable>> executables;
  executables.reserve(programs.size());
  for (Program& program : programs) executables.push_back(std::make_unique<Executable>(std::move(program), options));
  return executables;
}

LoadOptions load_options_for(std::string_view backend, const Model& model) {
  LoadOptions options = load_options_for(backend);
  for (const Program& head : model.heads)
    options.head_operations = std::max(options.head_operations, head.operations.size());
  return options;
}

double share_of_compute(const Program& program, const std::function<bool(size_t operation)>& counts) {
  double work = 0;
  double counted_work = 0;
  double counted = 0;
  for (size_t index = 0; index < program.operations.size(); ++index) {
    const Operation& operation = program.operations[index];
    const auto own = static_cast<double>(multiply_accumulates(operation.op, program.operands(operation)));
    work += own;
    if (!counts(index)) continue;
    counted_work += own;
    ++counted;
  }
  return work > 0 ? counted_work / work : counted / std::max(static_cast<double>(program.operations.size()), 1.0);
}

int64_t loaded_weight_bytes(const Model& model) {
  const HeldConstants constants = held_constants(model.programs);
  // Kernels for other lengths are prepared from the stored constants.
  const bool keeps_segment = keeps_weights_segment(constants) || !model.programs.front().ranges.empty();
  int64_t total = 0;
  for (const auto& [address, held] : constants) {
    total += held.prepared_bytes + (keeps_segment || held.is_read_packed ? held.stored_bytes : 0);
  }
  return total;
}

}  // namespace omf
