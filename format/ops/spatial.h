#pragma once

#include "format/ops/common.h"

namespace omf {

/// Pooling over an NHWC tensor. Padding is not part of any window: it neither wins nor counts.
struct Pool2d {
  Window rows, cols;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("rows", self.rows)("cols", self.cols);
  }
  Types infer(const Operands& in) const;
  /// The batch and the channels pass through.
  static SourceAxis source_axis(const Operands& /*in*/, size_t /*operand*/, int64_t result_axis) {
    return same_axis_if(result_axis == 0 || result_axis == 3, result_axis);
  }
};

struct MaxPool2d : Pool2d {
  static constexpr const char* kName = "MaxPool2d";
  static constexpr Traits kTraits{QuantRule::kMoves, CostRule::kMemoryTraffic, AxisRule::kFixed, {OperandRole::kData}};
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kCopied; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

struct AveragePool2d : Pool2d {
  static constexpr const char* kName = "AveragePool2d";
  static constexpr Traits kTraits{QuantRule::kAny, CostRule::kMemoryTraffic, AxisRule::kFixed, {OperandRole::kData}};
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kHomogeneous; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kEightBits; }
};

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic, kLast = kCubic };

/// Where output index i lies on the input axis.
enum class Coordinates : uint8_t {
  kHalfPixel,           ///< (i + 0.5) / scale - 0.5
  kAsymmetric,          ///< i / scale
  kAlignCorners,        ///< i * (input - 1) / (output - 1)
  kHalfPixelSymmetric,  ///< As kHalfPixel, but centred when the scale does not give a whole size.
  kLast = kHalfPixelSymmetric,
};

/// Linear or cubic interpolation along one axis. Nearest-neighbour resizing is a Gather.
struct Resize {
  static constexpr const char* kName = "Resize";
  static constexpr Traits kTraits{
      QuantRule::kAny, CostRule::kMemoryTraffic, AxisRule::kTransposable, {OperandRole::kData}};
  int64_t axis = 0, size = 1;
  float scale = 1;
  Interpolation interpolation = Interpolation::kLinear;
  Coordinates coordinates = Coordinates::kHalfPixel;
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;  ///< Taps beyond the border get no weight, instead of repeating the edge.
  bool antialias = false;

  /// The position of output element `index` on an input axis of length `input`.
  float source(int64_t index, int64_t input) const;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("axis", self.axis)("size", self.size)("scale", self.scale)("interpolation", self.interpolation);
    visit("coordinates", self.coordinates)("cubic_coefficient", self.cubic_coefficient);
    visit("exclude_outside", self.exclude_outside)("antialias", self.antialias);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kHomogeneous; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kEightBits; }
  SourceAxis source_axis(const Operands& /*in*/, size_t /*operand*/, int64_t result_axis) const {
    return same_axis_if(result_axis != axis, result_axis);
  }
  std::optional<Resize> before_transpose(const Operands& /*in*/, const Shape& order) const {
    return with_axis_followed(*this, order);
  }
};

/// Samples an NHWC image at the (x, y) points, from -1 to 1, of an [N, H, W, 2] grid.
struct GridSample {
  static constexpr const char* kName = "GridSample";
  static constexpr Traits kTraits{QuantRule::kNever, CostRule::kMemoryTraffic, AxisRule::kMixed, {OperandRole::kData}};
  enum Operand : size_t { kImage, kGrid };
  enum class Border : uint8_t { kZeros, kEdge, kReflect, kLast = kReflect };
  Interpolation interpolation = Interpolation::kLinear;
  Border border = Border::kZeros;
  bool align_corners = false;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("interpolation", self.interpolation)("border", self.border)("align_corners", self.align_corners);
  }
  static Types infer(const Operands& in);
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t operand) {
    return operand == kGrid ? PrecisionNeed::kAllDigits : PrecisionNeed::kHalf;
  }
};

/// From boxes [N, B, 4] and scores [N, C, B], gives rows of (batch, class, box) and their number. Spare rows are zero.
struct NonMaxSuppression {
  static constexpr const char* kName = "NonMaxSuppression";
  static constexpr Traits kTraits{QuantRule::kNever, CostRule::kMemoryTraffic, AxisRule::kMixed, {OperandRole::kData}};
  int64_t max_per_class = 0;
  float iou_threshold = 0, score_threshold = 0;
  bool centered = false;  ///< Boxes are (x, y, width, height) instead of two corners.

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("max_per_class", self.max_per_class)("iou_threshold", self.iou_threshold);
    visit("score_threshold", self.score_threshold)("centered", self.centered);
  }
  Types infer(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

}  // namespace omf
