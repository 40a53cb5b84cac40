#pragma once

#include "format/ops/common.h"

namespace omf {

/// Base of operators whose one attribute is the shape of their result.
struct ToShape {
  static constexpr QuantRule kQuant = QuantRule::kMoves;
  Shape shape;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("shape", self.shape);
  }
};

/// The same bytes under another shape. Its result may share the memory of its input.
struct Reshape : ToShape {
  static constexpr const char* kName = "Reshape";
  Types infer(const Operands& in) const;
};

/// Repeats axes of length 1.
struct Broadcast : ToShape {
  static constexpr const char* kName = "Broadcast";
  Types infer(const Operands& in) const;
};

/// Axis i of the result is axis order[i] of the input.
struct Transpose {
  static constexpr const char* kName = "Transpose";
  static constexpr QuantRule kQuant = QuantRule::kMoves;
  Shape order;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("order", self.order);
  }
  Types infer(const Operands& in) const;
};

/// Along each axis, `shape` elements from `starts` on, `steps` apart. Steps may be negative.
struct Slice {
  static constexpr const char* kName = "Slice";
  static constexpr QuantRule kQuant = QuantRule::kMoves;
  Shape starts, steps, shape;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("starts", self.starts)("steps", self.steps)("shape", self.shape);
  }
  Types infer(const Operands& in) const;
};

/// Surrounds the input with copies of its second operand, a scalar. Other padding modes are a Gather.
struct Pad {
  static constexpr const char* kName = "Pad";
  static constexpr QuantRule kQuant = QuantRule::kAny;
  Shape before, after;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("before", self.before)("after", self.after);
  }
  Types infer(const Operands& in) const;
};

struct Concat : AlongAxis {
  static constexpr const char* kName = "Concat";
  static constexpr QuantRule kQuant = QuantRule::kAny;
  Types infer(const Operands& in) const;
};

}  // namespace omf
