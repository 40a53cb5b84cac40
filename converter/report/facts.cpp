#include "converter/report/facts.h"

#include <filesystem>
#include <span>

#include "converter/frontend/load_model.h"
#include "converter/report/phrases.h"
#include "format/lengths.h"
#include "optimizer/memory_plan.h"
#include "runtime-lite/executable.h"
#include "runtime-lite/half_arithmetic.h"
#include "runtime-lite/state_buffers.h"
#include "support/text.h"

namespace omf {
namespace {

DType precision_of(const Program& program, const Operation& operation, const Partition& partition) {
  const TensorType& input = program.type(operation.inputs[0]);
  const bool stays_quantized = input.is_quantized() && program.type(operation.outputs[0]).is_quantized();
  if (has_int8_products(operation.op, program.operands(operation)) || stays_quantized) return DType::kInt8;
  if (!input.is_real()) return input.dtype;
  if (asks_for_half_arithmetic(partition) && !suits_half_arithmetic(program, operation)) return DType::kFloat32;
  return partition.half_precision ? DType::kFloat16 : DType::kFloat32;
}

std::string storage_name(const TensorType& weights) {
  return weights.encoding.is_packed() ? cat("int", weights.encoding.bits) : precision_name(weights.stored_dtype());
}

OperationReport operation_facts(const Program& program, const Operation& operation, const Partition& partition) {
  OperationReport facts{.name = operation.name,
                        .op = name_of(operation.op),
                        .device = partition.device,
                        .precision = precision_of(program, operation, partition),
                        .multiply_accumulates = multiply_accumulates(operation.op, program.operands(operation)),
                        .cpu_reason = operation.cpu_reason};
  if (as_layer(operation.op) != nullptr) facts.weights = storage_name(program.type(operation.inputs[Layer::kWeights]));
  return facts;
}

ShapeFacts shape_facts(const Program& program) {
  ShapeFacts facts{.name = shape_name(program), .partitions = program.partitions};
  int64_t in_int8 = 0;
  int64_t on_npu = 0;
  for (const Partition& partition : program.partitions) {
    for (const Operation& operation : std::span(program.operations).subspan(partition.first, partition.count)) {
      facts.operations.push_back(operation_facts(program, operation, partition));
      const int64_t work = facts.operations.back().multiply_accumulates;
      facts.multiply_accumulates += work;
      if (has_int8_products(operation.op, program.operands(operation))) in_int8 += work;
      if (partition.device == Device::kNpu) on_npu += work;
    }
  }
  const auto total = static_cast<double>(std::max<int64_t>(facts.multiply_accumulates, 1));
  facts.int8_share = static_cast<double>(in_int8) / total;
  facts.npu_share = static_cast<double>(on_npu) / total;
  return facts;
}

}  // namespace

SourceFacts SourceFacts::of(const std::string& path, const ImportedModel& imported) {
  return {.file_name = std::filesystem::path(path).filename().string(),
          .format = imported.format,
          .format_version = imported.format_version,
          .producer = imported.producer,
          .bytes = imported.bytes,
          .operator_counts = imported.operator_counts};
}

std::string shape_name(const Shape& top, const Shape& bottom) {
  std::vector<std::string> axes(top.size());
  for (size_t axis = 0; axis < top.size(); ++axis)
    axes[axis] = bottom[axis] == top[axis] ? cat(top[axis]) : cat(bottom[axis], "..", top[axis]);
  return cat("[", join(axes, ","), "]");
}

std::string shape_name(const Program& program) {
  const Lengths lowest = lowest_lengths(program.ranges);
  std::vector<std::string> shapes(program.inputs.size());
  for (size_t input = 0; input < shapes.size(); ++input) {
    const TensorType& top = program.type(program.inputs[input].tensor);
    shapes[input] = shape_name(top.shape, input_type_at(program.ranges, input, top, lowest).shape);
  }
  return join(shapes, " ");
}

size_t ShapeFacts::npu_partitions() const { return std::ranges::count(partitions, Device::kNpu, &Partition::device); }

std::map<std::string, std::vector<std::string>> ShapeFacts::cpu_fallbacks() const {
  std::map<std::string, std::vector<std::string>> reasons;
  for (const OperationReport& operation : operations) {
    if (!operation.cpu_reason.empty()) reasons[operation.cpu_reason].push_back(operation.name);
  }
  return reasons;
}

ModelFacts ModelFacts::of(const Model& model) {
  ModelFacts facts{.soc = model.soc,
                   .quantization = model.quantization,
                   .postprocess = model.postprocess,
                   .weight_bytes = loaded_weight_bytes(model)};
  for (const Program& program : model.programs) {
    facts.arena_bytes = std::max(facts.arena_bytes, program.arena_bytes);
    facts.state_bytes = std::max(facts.state_bytes, StateBuffers::memory_bytes(program));
    facts.peak_live_bytes = std::max(facts.peak_live_bytes, omf::peak_live_bytes(program));
    facts.shapes.push_back(shape_facts(program));
  }
  return facts;
}

}  // namespace omf
