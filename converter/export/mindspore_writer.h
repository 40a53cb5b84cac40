#pragma once

#include <deque>
#include <map>

#include "format/program.h"
#include "mindspore_lite_generated.h"

namespace omf::ms {

/// The element type that stands for one of ours. It has no int64, so that is Int32 too.
ElementType element_type(DType dtype);

/// Appends tensors and nodes to a .ms model. Quantized tensors are int8 there, and its indices int32.
class Writer {
 public:
  using Id = uint32_t;

  void label(const std::string& name) { label_ = name; }
  const TensorType& type(Id id) const { return types_[id]; }

  Id input(const std::string& name, const TensorType& type);
  void output(const std::string& name, Id id);
  Id constant(const omf::Tensor& tensor);
  Id ints(const Shape& values) { return constant(omf::Tensor::of_ints({std::ssize(values)}, values, DType::kInt32)); }

  /// `Table` is the native form of the operator's table.
  template <class Table = PlainT>
  Id add(Operator kind, const std::vector<Id>& inputs, const TensorType& result, Table table = {}) {
    OperatorUnion op;
    op.type = kind;
    op.value = new Table(std::move(table));  // The union owns it.
    return add_node(std::move(op), inputs, result);
  }
  /// Quantizes, dequantizes or both. It adds nothing if the encoding is already that.
  Id encoded(Id id, const Encoding& encoding);

  std::string finish();

 private:
  Id add_tensor(const TensorType& type);
  Id add_node(OperatorUnion op, const std::vector<Id>& inputs, const TensorType& result);

  ModelT model_;
  std::deque<TensorType> types_;
  std::map<Id, Id> dequantized_;
  std::string label_;
};

}  // namespace omf::ms
