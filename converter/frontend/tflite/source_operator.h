#pragma once

#include <map>
#include <string>
#include <vector>

#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/tflite/tensors.h"

namespace omf::tflite {

/// What a tensor of the file has become. At most one of the first three is set, and none for an omitted input.
struct Operand {
  ValueId value = kAbsent;
  const StoredConstant* constant = nullptr;
  std::string variable;  ///< For a handle: the name of its variable.

  bool is_present() const { return value != kAbsent || constant != nullptr || !variable.empty(); }
};

/// An operand as a value of the IR. A quantized constant gives its real values.
ValueId value_of(Builder& b, const Operand& operand);

/// An operator of the file as its import rule sees it.
struct SourceOperator {
  ImportBuilder& builder;
  const schema::Operator& table;
  std::vector<Operand> inputs;
  std::vector<const schema::Tensor*> input_tensors, output_tensors;  ///< An omitted input is null.
  /// The rule's new values for inputs that the operator updates in place, by their position.
  std::map<size_t, ValueId> updates;

  bool has(size_t input) const { return input < inputs.size() && inputs[input].is_present(); }
  const Operand& operand(size_t input) const;
  const schema::Tensor& tensor(size_t input) const;
  ValueId operator[](size_t input) const { return value_of(builder, operand(input)); }
  /// The same, or kAbsent for an omitted input.
  ValueId if_present(size_t input) const { return has(input) ? (*this)[input] : kAbsent; }
  Shape shape(size_t input) const;
  /// The type that the first result is to have.
  DType result_dtype() const { return computed_dtype(*output_tensors.front()); }

  // For inputs whose values have to be known at conversion.
  Tensor constant(size_t input) const;
  Shape ints(size_t input) const { return constant(input).to_ints(); }
  int64_t integer(size_t input) const;
  float real(size_t input) const;

  /// An input of integers as int64, the core's type for indices.
  ValueId indices(size_t input) const;
  /// An input with its axes in `order`, which must put the output channels first, and then in `shape`, unless that is
  /// empty. Integer weights stay integers.
  ValueId weights(size_t input, const Shape& order, const Shape& shape = {}) const;
  /// The real values of a bias, or kAbsent. An integer one counts in its own scale.
  ValueId bias(size_t input) const;

  /// `find` is an accessor such as &schema::Operator::options_as_Conv. Absent options have all their defaults.
  template <class Table>
  const Table& options(const Table* (schema::Operator::*find)() const) const {
    const Table* found = (table.*find)();
    return found != nullptr ? *found : *static_cast<const Table*>(table_without_fields());
  }

 private:
  static const void* table_without_fields();
};

}  // namespace omf::tflite
