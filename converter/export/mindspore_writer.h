#pragma once

#include <deque>
#include <map>

#include "format/program.h"
#include "mindspore_lite_generated.h"

namespace omf::ms {

/// How a tensor is held between operators. Few of them take int64 or bool, so both are int32.
TensorType held_type(TensorType type);

/// Appends tensors and nodes to a .ms model. Quantized tensors are int8 there. A scalar has the shape [1], since a
/// Reshape to no axes never returns.
class Writer {
 public:
  using Id = uint32_t;

  /// Names the nodes that follow.
  void label(const std::string& name) { label_ = name; }
  const TensorType& type(Id id) const { return types_[id]; }
  const Shape& shape(Id id) const { return types_[id].shape; }

  Id input(const std::string& name, const TensorType& type);
  void output(const std::string& name, Id id, DType dtype);
  /// In the storage that it has. Only weights and tables may be INT8 or FP16. Equal constants are written once.
  Id constant(const omf::Tensor& tensor);
  Id ints(const Shape& values) { return constant(omf::Tensor::of_ints({std::ssize(values)}, values, DType::kInt32)); }
  Id scalar(float value) { return constant(omf::Tensor::of_floats({1}, {value})); }

  /// `Table` is the native form of the operator's table.
  template <class Table = PlainT>
  std::vector<Id> add_all(Operator kind, const std::vector<Id>& inputs, const Types& results, Table table = {}) {
    OperatorUnion op;
    op.type = kind;
    op.value = new Table(std::move(table));  // The union owns it.
    return add_node(std::move(op), inputs, results);
  }
  template <class Table = PlainT>
  Id add(Operator kind, const std::vector<Id>& inputs, const TensorType& result, Table table = {}) {
    return add_all(kind, inputs, {result}, std::move(table)).front();
  }

  // These add nothing where they would do nothing.
  Id reshape(Id x, const Shape& shape);
  Id cast(Id x, DType dtype);
  /// Quantizes, dequantizes or both.
  Id encoded(Id id, const Encoding& encoding);

  /// The file, without what no output depends on.
  std::string finish();

 private:
  Id add_tensor(const TensorType& type);
  std::vector<Id> add_node(OperatorUnion op, const std::vector<Id>& inputs, const Types& results);
  void remove_unused();

  ModelT model_;
  std::deque<TensorType> types_;
  std::map<Id, Id> dequantized_;
  std::multimap<std::string_view, Id> constants_;  ///< By their bytes.
  std::string label_;
};

}  // namespace omf::ms
