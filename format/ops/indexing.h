#pragma once

#include "format/ops/common.h"

// These follow the ONNX operators of the same names. Indices are int64 and may count from the end; one that is out of
// range fails the run.

namespace omf {

struct Gather : AlongAxis {
  static constexpr const char* kName = "Gather";
  static constexpr QuantRule kQuant = QuantRule::kMoves;
  Types infer(const Operands& in) const;
};

struct GatherElements : AlongAxis {
  static constexpr const char* kName = "GatherElements";
  static constexpr QuantRule kQuant = QuantRule::kNever;
  Types infer(const Operands& in) const;
};

struct GatherND {
  static constexpr const char* kName = "GatherND";
  static constexpr QuantRule kQuant = QuantRule::kNever;
  int64_t batch_axes = 0;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("batch_axes", self.batch_axes);
  }
  Types infer(const Operands& in) const;
};

/// How a scattered update meets the element that is already there.
enum class ScatterMode : uint8_t { kReplace, kAdd, kMul, kMin, kMax, kLast = kMax };

struct ScatterElements {
  static constexpr const char* kName = "ScatterElements";
  static constexpr QuantRule kQuant = QuantRule::kNever;
  int64_t axis = 0;
  ScatterMode mode = ScatterMode::kReplace;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("axis", self.axis)("mode", self.mode);
  }
  Types infer(const Operands& in) const;
};

struct ScatterND {
  static constexpr const char* kName = "ScatterND";
  static constexpr QuantRule kQuant = QuantRule::kNever;
  ScatterMode mode = ScatterMode::kReplace;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("mode", self.mode);
  }
  Types infer(const Operands& in) const;
};

}  // namespace omf
