#include "helpers/single_op.h"

namespace omf::test {

Program single_op_program(const Op& op, const std::vector<Tensor>& operands, const Encoding& encoding,
                          size_t first_constant) {
  Program program;
  const auto add = [&](const TensorType& type, const Tensor& constant) {
    program.tensors.push_back({type, constant, program.arena_bytes});
    if (!constant) program.arena_bytes += round_up(type.bytes() + kGuardBytes, kAlignment);
    return static_cast<TensorId>(program.tensors.size() - 1);
  };
  Operation operation{op, {}, {}, "tested"};
  for (const Tensor& operand : operands) {
    const size_t index = operation.inputs.size();
    const bool constant = index >= first_constant && (as_layer(op) == nullptr || index != Layer::kResidual);
    operation.inputs.push_back(operand ? add(operand.type(), constant ? operand : Tensor()) : kAbsent);
    if (operand && !constant) program.inputs.push_back({cat("in", index), operation.inputs.back()});
  }
  Types results = infer_types(op, program.operands(operation));
  if (!encoding.plain()) results.front().encoding = encoding;
  for (const TensorType& type : results) {
    operation.outputs.push_back(add(type, {}));
    program.outputs.push_back({cat("out", program.outputs.size()), operation.outputs.back()});
  }
  program.operations = {operation};
  program.partitions = {{Device::kCpu, 0, 1}};
  program.validate();
  return program;
}

}  // namespace omf::test
