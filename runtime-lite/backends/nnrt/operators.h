#pragma once

#include "format/program.h"
#include "runtime-lite/backends/nnrt/library.h"

namespace omf::nnrt {

/// A constant that is an attribute if it has a tag, and otherwise an input.
struct Parameter {
  Tag tag;
  DataType type;
  Shape shape;
  std::string bytes;
};

/// What one step from legalize() is to NNRt. Its inputs are the first `operands` of ours, then the untagged parameters.
struct Node {
  OperatorType type;
  std::vector<Parameter> parameters{};
  size_t operands = SIZE_MAX;
};

/// Throws, with the reason, if NNRt has no equivalent.
Node translate(const Operation& operation, const std::vector<TensorSlot>& tensors);

}  // namespace omf::nnrt
