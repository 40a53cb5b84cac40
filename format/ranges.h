#pragma once

// What lets one program run at many lengths. The program is stored, and its memory is planned, for the top of every
// range. Formulas say what the inputs' axes and the operators' attributes are at other lengths, and all other shapes
// follow from those by the operators' own inference. format/lengths.h applies them.

#include <cstdint>
#include <string>
#include <vector>

namespace omf {

/// A length that the caller chooses, or that a growing state has: `low`, `low + step`, and so on up to `high`, which is
/// one of them.
struct Dimension {
  std::string name;
  int64_t low = 0, high = 0, step = 1;

  bool allows(int64_t length) const { return length >= low && length <= high && (length - low) % step == 0; }
  /// How many lengths it allows.
  int64_t count() const { return (high - low) / step + 1; }
};

/// The present length of one axis of a tensor, or of a dimension.
struct Extent {
  static constexpr int32_t kOfDimension = -1;

  int32_t tensor = kOfDimension;  ///< An index into Program::tensors.
  int32_t axis = 0;               ///< Or an index into Ranges::dimensions.
};

/// A factor times some extents.
struct ExtentProduct {
  int64_t factor = 1;
  std::vector<Extent> extents;
};

/// (((sum of `terms` + constant) mod modulus) + offset) / divisor. Both divisions round down, and a modulus of 0 stands
/// for none. Most are just one extent; the rest is for strides and the padding that goes with them.
struct LengthFormula {
  std::vector<ExtentProduct> terms;
  int64_t constant = 0, modulus = 0, offset = 0, divisor = 1;
};

/// One number of a program that follows the dimensions.
struct Binding {
  uint32_t owner = 0, position = 0;
  LengthFormula formula;
};

struct Ranges {
  std::vector<Dimension> dimensions;
  /// The owner counts the inputs and then the states, and the position is an axis. They read only dimensions.
  std::vector<Binding> input_axes;
  /// The owner is an operation, in ascending order, and the position is one in its length_attributes(). They read
  /// dimensions, and tensors that exist before that operation.
  std::vector<Binding> attributes;

  bool empty() const { return dimensions.empty(); }
};

}  // namespace omf
