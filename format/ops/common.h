#pragma once

#include <vector>

#include "format/error.h"
#include "format/types.h"

// An operator is a struct with:
//   kName       its name in messages, SoC profiles and the docs;
//   kQuant      how it treats quantized operands;
//   attributes  a visitor over its fields, which is also their order in a container: append only;
//   infer       its result types. This types the graph in the converter and checks the file in the loader, so it must
//               reject everything that would take the operator's kernel out of bounds.

namespace omf {

enum class QuantRule {
  kNever,  ///< Reads and writes plain tensors.
  kMoves,  ///< Only selects and rearranges elements of operand 0, so the result shares its encoding.
  kAny,    ///< Computes in float, on plain or quantized operands and results in any mix.
  kLayer,  ///< Multiplies by constant weights: in integers when its input is quantized.
};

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
