#pragma once

#include <vector>

#include "format/program.h"

namespace omf {

/// One operation that unfuse() has left, with the tensors that it refers to.
struct OperationView {
  const Operation& operation;
  const std::vector<TensorSlot>& tensors;

  const TensorType& result() const { return tensors[operation.outputs[0]].type; }
  const TensorSlot& slot(size_t operand) const { return tensors[operation.inputs[operand]]; }
  const TensorType& type(size_t operand) const { return slot(operand).type; }
  bool has(size_t operand) const { return operand < operation.inputs.size() && operation.inputs[operand] != kAbsent; }
};

}  // namespace omf
