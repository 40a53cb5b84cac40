#pragma once

#include <map>

#include "runtime-lite/backends/nnrt/operators.h"

namespace omf::nnrt {

/// Some consecutive operations of a program as a finished NNRt model. Its quantized tensors are int8, where ours are
/// uint8. Only one may be built at a time.
class Graph {
 public:
  /// Throws if an operation has no equivalent, or the library fails.
  Graph(const Library& library, const Program& program, size_t first, size_t count);

  /// Per operation, whether the device takes all that it became.
  std::vector<bool> supported(const Accelerator& device) const;

  std::shared_ptr<Model> model;
  std::vector<TensorId> inputs, outputs;
  bool has_floats = false;

 private:
  uint32_t add_tensor(DataType type, const Shape& shape, std::string_view data, const Encoding& encoding = {});
  uint32_t add_parameter(const Parameter& parameter);
  uint32_t tensor(TensorId id, bool as_stored);
  void add_operation(const Operation& operation);

  const Library& library_;
  std::vector<TensorSlot> tensors_;
  std::map<std::pair<TensorId, bool>, uint32_t> indices_;
  uint32_t tensor_count_ = 0;
  std::vector<size_t> owners_;  ///< Per node, its operation's place in the range.
};

/// Between our uint8 and NNRt's int8, in either direction. Floats are only copied.
void copy_across(const TensorType& type, const void* from, void* to);

}  // namespace omf::nnrt
