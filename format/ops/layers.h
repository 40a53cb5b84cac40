#pragma once

#include "format/ops/common.h"
#include "format/ops/elementwise.h"

namespace omf {

/// The most products of two bytes that a sum takes where scales are found at run time. That many always fit 32 bits.
constexpr int64_t kDeepestDynamicProduct = 1 << 16;

/// What convolutions and fully connected layers share. With channels last, each computes
///
///     activation(input * weights + bias + residual) * gain + shift
///
/// A dynamic layer has INT8 weights and a float input. In place of each patch of that input, with its padding, it takes
/// (patch + input shift) * input gain, and rounds that to 256 levels between its own lowest and highest value.
struct Layer {
  /// The roles are those of the operands below.
  static constexpr Traits kTraits{QuantRule::kLayer,
                                  CostRule::kProducts,
                                  AxisRule::kFixed,
                                  {OperandRole::kData, OperandRole::kPackedConstant, OperandRole::kPackedConstant,
                                   OperandRole::kData, OperandRole::kPackedConstant}};

  /// Operand positions. All from kResidual on are optional, and all but the input and residual are constant.
  enum Operand : size_t {
    kInput,
    kWeights,     ///< Output channels first, input channels of one group last.
    kBias,        ///< [output channels]
    kResidual,    ///< The shape of the result.
    kSlope,       ///< [output channels]: replaces alpha of a LeakyRelu, which makes it a PRelu.
    kGain,        ///< [output channels]
    kShift,       ///< [output channels]
    kInputShift,  ///< [input channels]. Only a dynamic layer has this and the next.
    kInputGain,   ///< [input channels]
    kOperandCount,
  };

  Activation activation;

  static bool is_dynamic(const Operands& in) { return in.has(kInputGain); }
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kEightBits; }
};

/// Every layer described as a convolution.
struct LayerGeometry {
  int64_t batch = 1, in_height = 1, in_width = 1, in_channels = 1;
  int64_t out_height = 1, out_width = 1, out_channels = 1;
  int64_t groups = 1;
  Window rows, cols;
  bool transposed = false;

  int64_t group_inputs() const { return in_channels / groups; }
  int64_t group_outputs() const { return out_channels / groups; }
  int64_t taps() const { return rows.size * cols.size; }
  /// Weights per output channel.
  int64_t depth() const { return taps() * group_inputs(); }
  int64_t out_pixels() const { return batch * out_height * out_width; }
  bool depthwise() const { return groups == in_channels && groups == out_channels && groups > 1 && !transposed; }
  bool can_be_dynamic() const { return groups == 1 && !transposed && depth() <= kDeepestDynamicProduct; }
  int64_t multiply_accumulates() const {
    return (transposed ? batch * in_height * in_width : out_pixels()) * out_channels * depth();
  }
};

struct Convolution : Layer {
  Window rows, cols;
  int64_t groups = 1;

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("activation", self.activation)("rows", self.rows)("cols", self.cols)("groups", self.groups);
  }
  /// Only the batch passes through.
  static SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis);
};

/// NHWC input, [O, kH, kW, I / groups] weights.
struct Conv2d : Convolution {
  static constexpr const char* kName = "Conv2d";
  LayerGeometry geometry(const Operands& in) const;
  Types infer(const Operands& in) const;
  int64_t multiply_accumulates(const Operands& in) const { return geometry(in).multiply_accumulates(); }
};

/// The same layouts as Conv2d. Input row y reaches output row y * stride + tap * dilation - pad_before.
struct ConvTranspose2d : Convolution {
  static constexpr const char* kName = "ConvTranspose2d";
  LayerGeometry geometry(const Operands& in) const;
  Types infer(const Operands& in) const;
  int64_t multiply_accumulates(const Operands& in) const { return geometry(in).multiply_accumulates(); }
};

/// [..., I] input, [O, I] weights.
struct FullyConnected : Layer {
  static constexpr const char* kName = "FullyConnected";

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("activation", self.activation);
  }
  static LayerGeometry geometry(const Operands& in);
  Types infer(const Operands& in) const;
  static int64_t multiply_accumulates(const Operands& in) { return geometry(in).multiply_accumulates(); }
  static SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis);
};

/// [..., M, K] times [..., K, N], both computed at run time. The leading axes broadcast.
struct MatMul : NoAttributes {
  static constexpr const char* kName = "MatMul";
  static constexpr Traits kTraits{QuantRule::kNever, CostRule::kProducts, AxisRule::kMixed, {OperandRole::kData}};
  static Types infer(const Operands& in);
  static int64_t multiply_accumulates(const Operands& in);
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

}  // namespace omf
