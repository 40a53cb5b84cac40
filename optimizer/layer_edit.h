#pragma once

#include <span>

#include "optimizer/builder.h"

namespace omf {

/// A changed copy of a layer. It makes new constants, since other layers may share the old ones.
class LayerEdit {
 public:
  LayerEdit(Builder& builder, const Node& layer);

  Op& op() { return op_; }
  Activation& activation() { return as_layer(op_)->activation; }
  ValueId& operand(Layer::Operand which) { return inputs_[which]; }
  bool has(Layer::Operand which) const { return inputs_[which] != kAbsent; }
  const LayerGeometry& geometry() const { return geometry_; }

  bool has_float_weights() const { return builder_.type(inputs_[Layer::kWeights]).encoding.plain(); }
  /// Whether nothing but the activation follows the sums and the residual.
  bool ends_at_activation() const { return !has(Layer::kGain) && !has(Layer::kShift); }
  bool is_linear() { return activation().is_identity() && ends_at_activation(); }

  /// Multiplies weights and bias, per output channel. Needs float weights.
  void scale_sums(std::span<const float> factors);
  /// Multiplies the weights, per input channel. Needs float weights.
  void scale_inputs(std::span<const float> factors);
  /// Multiplies the result per channel: in the weights where that is the same thing, otherwise in the gain.
  void scale_result(std::span<const float> factors);
  /// Adds to the result per channel.
  void shift_result(std::span<const float> offsets);
  /// Multiplies a per-channel operand, if it is present.
  void scale_operand(Layer::Operand which, std::span<const float> factors);

  ValueId emit(const Encoding& encoding = {}) { return builder_.add(op_, inputs_, encoding); }

 private:
  std::vector<float> values(Layer::Operand which) const {
    return builder_.graph().constant(inputs_[which])->to_floats();
  }
  void set(Layer::Operand which, const std::vector<float>& values);

  Builder& builder_;
  Op op_;
  std::vector<ValueId> inputs_;
  LayerGeometry geometry_;
};

/// One value per index of the last axis of `shape`, if `id` is a finite float constant that varies along no other.
std::optional<std::vector<float>> per_channel_constant(const Graph& graph, ValueId id, const Shape& shape);

}  // namespace omf
