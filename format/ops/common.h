#pragma once

#include <optional>
#include <vector>

#include "format/error.h"
#include "format/ops/traits.h"
#include "format/types.h"

// An operator is a struct with:
//   kName            its name in messages, SoC profiles, the docs and model.fbs;
//   kTraits          its encodings, cost, axes and the roles of its operands; see traits.h;
//   value_rule       what becomes of the values that it reads;
//   precision_need   how exactly it needs each operand;
//   attributes       a visitor over its fields, by the names that they have in model.fbs;
//   infer            its result types. This types the graph in the converter and checks the file in the loader, so it
//                    must reject everything that would take the operator's kernel out of bounds.
// Its traits may call for multiply_accumulates, source_axis and before_transpose, which op.h describes.

namespace omf {

using Types = std::vector<TensorType>;

/// The types of an operator's inputs. An omitted optional input is null.
class Operands {
 public:
  explicit Operands(std::vector<const TensorType*> types) : types_(std::move(types)) {}

  size_t size() const { return types_.size(); }
  bool has(size_t index) const { return index < size() && types_[index] != nullptr; }
  const TensorType& operator[](size_t index) const {
    require(has(index), "input ", index, " is missing");
    return *types_[index];
  }

  void expect_at_most(size_t count) const { require(size() <= count, "too many inputs"); }
  /// The one and only input.
  const TensorType& only() const {
    expect_at_most(1);
    return (*this)[0];
  }
  /// Input `index`, which must be float32.
  const TensorType& real(size_t index) const {
    const TensorType& type = (*this)[index];
    if (!type.is_real()) unsupported("input ", index, " must be floating point, not ", name_of(type.dtype));
    return type;
  }
  /// Checks that input `index`, if present, is float32 of the given shape.
  void expect_optional(size_t index, const Shape& shape) const {
    if (has(index) && real(index).shape != shape) {
      fail("input ", index, " has shape ", to_string(real(index).shape), ", expected ", to_string(shape));
    }
  }

 private:
  std::vector<const TensorType*> types_;
};

inline void check_axis(int64_t axis, const TensorType& type) {
  require(axis >= 0 && axis < type.rank(), "axis ", axis, " is out of range for rank ", type.rank());
}

inline void check_rank(const TensorType& type, int64_t rank) {
  if (type.rank() != rank) fail("expected rank ", rank, ", found ", to_string(type));
}

/// Whether a table of facts has one row for each value of an enum, in order.
template <class Table>
constexpr bool has_a_row_per_kind(const Table& table) {
  using Kind = decltype(table[0].kind);
  for (size_t row = 0; row < table.size(); ++row) {
    if (table[row].kind != static_cast<Kind>(row)) return false;
  }
  return table.back().kind == Kind::kLast;
}

/// An axis of an operand, or nothing.
using SourceAxis = std::optional<int64_t>;

/// For operators that keep their rank: `axis` itself, if it passes through.
inline SourceAxis same_axis_if(bool passes, int64_t axis) { return passes ? SourceAxis(axis) : std::nullopt; }

/// The axis of `operand` that broadcasting lines up with an axis of `result`, unless it is repeated there.
inline SourceAxis broadcast_source(const Shape& operand, const Shape& result, int64_t result_axis) {
  const int64_t axis = result_axis - static_cast<int64_t>(result.size() - operand.size());
  return same_axis_if(axis >= 0 && operand[axis] == result[result_axis], axis);
}

/// A shape seen as [outer, length, inner] around some adjacent axes.
struct AxisSplit {
  int64_t outer, length, inner;

  AxisSplit(const Shape& shape, int64_t axis, int64_t count = 1)
      : outer(product(shape, 0, axis)),
        length(product(shape, axis, axis + count)),
        inner(product(shape, axis + count)) {}
};

/// A sliding window along one spatial axis, with explicit padding.
struct Window {
  int64_t size = 1, stride = 1, dilation = 1, pad_before = 0, pad_after = 0;

  int64_t span() const { return (size - 1) * dilation + 1; }
  bool padded() const { return pad_before != 0 || pad_after != 0; }
  /// The number of positions on an axis of length `input`.
  int64_t output_extent(int64_t input) const;
  /// The same for a transposed convolution, whose padding crops the output and may be negative.
  int64_t transposed_extent(int64_t input) const;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("size", self.size)("stride", self.stride)("dilation", self.dilation);
    visit("pad_before", self.pad_before)("pad_after", self.pad_after);
  }
};

/// before_transpose() of an operator that works along its one `axis`.
template <class Operator>
std::optional<Operator> with_axis_followed(Operator op, const Shape& order) {
  op.axis = order[op.axis];
  return op;
}

/// Base of operators that have no attributes.
struct NoAttributes {
  template <class Self, class Visit>
  static void attributes(Self& /*self*/, Visit& /*visit*/) {}
};

/// Base of operators whose one attribute is an axis.
struct AlongAxis {
  int64_t axis = 0;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("axis", self.axis);
  }
};

}  // namespace omf
