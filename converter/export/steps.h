#pragma once

#include <vector>

#include "format/program.h"

namespace omf {

/// Collects the operations that stand for one. The tensors between them are appended to `tensors`.
class Steps {
 public:
  Steps(const Operation& whole, std::vector<TensorSlot>& tensors) : whole_(whole), tensors_(tensors) {}

  Shape shape(TensorId id) const { return tensors_[id].type.shape; }
  TensorId constant(const Tensor& tensor);
  /// For an operator with one result, which gets `encoding`.
  TensorId add(const Op& op, const std::vector<TensorId>& inputs, const Encoding& encoding = {});
  /// `results` become the outputs of the whole operation. Each is the result of another step.
  std::vector<Operation> finish(const std::vector<TensorId>& results);

 private:
  TensorId add_tensor(const TensorSlot& slot);

  const Operation& whole_;
  std::vector<TensorSlot>& tensors_;
  std::vector<Operation> steps_;
};

/// As unfuse(), and a Recurrent becomes one cell after the other.
std::vector<Operation> unfuse_and_unroll(const Operation& operation, std::vector<TensorSlot>& tensors);

}  // namespace omf
