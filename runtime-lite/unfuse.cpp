#include "runtime-lite/unfuse.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime-lite/spell_attention.h"

namespace omf {
namespace {

float lowest_of(const Encoding& encoding) { return static_cast<float>(-encoding.zero_point) * encoding.scale(); }
float highest_of(const Encoding& encoding) {
  return static_cast<float>(encoding.top_level() - encoding.zero_point) * encoding.scale();
}

Encoding covering(float low, float high) {
  const float scale = (high - low) / 255;
  return Encoding::uint8(scale, round_saturate(-low / scale, 0, 255));
}

/// The other runtimes fuse an activation only into these.
bool takes_activation(BinaryKind kind) {
  return kind == BinaryKind::kAdd || kind == BinaryKind::kSub || kind == BinaryKind::kMul || kind == BinaryKind::kDiv;
}

class Unfuser {
 public:
  Unfuser(const Operation& operation, std::vector<TensorSlot>& tensors)
      : fused_(operation), tensors_(tensors), result_(tensors[operation.outputs[0]].type) {}

  std::vector<Operation> split_binary() {
    Binary op = std::get<Binary>(fused_.op);
    const Activation activation = std::exchange(op.activation, {});
    add(op, fused_.inputs);
    add(Unary{activation}, {last()});
    return finish();
  }

  std::vector<Operation> split_layer(Sums sums) {
    layer_ = fused_.op;
    activation_ = std::exchange(as_layer(layer_)->activation, {});
    operands_ = {fused_.inputs.begin(), fused_.inputs.begin() + Layer::kResidual};
    if (has(Layer::kInputGain)) take_out_smoothing();
    const bool integer = sums == Sums::kInteger && tensors_[operands_[0]].type.is_quantized() &&
                         result_.is_quantized() && !has(Layer::kShift);
    const bool residual = has(Layer::kResidual);
    if (integer && !residual && fold_gain()) {
      add_clipped_layer();
    } else if (integer && residual && !has(Layer::kGain) && as_fused(activation_).has_value() &&
               residual_encoding().is_uint8()) {
      // Sums beyond this saturate the result, whatever the residual is.
      add(layer_, operands_,
          covering(lowest_of(result_.encoding) - highest_of(residual_encoding()),
                   highest_of(result_.encoding) - lowest_of(residual_encoding())));
      add(Binary{BinaryKind::kAdd, activation_}, {last(), fused_.inputs[Layer::kResidual]});
    } else if (integer && !residual && !has(Layer::kGain) && activation_.kind == UnaryKind::kHardSwish) {
      add(layer_, operands_, covering(-3, std::max(3.0F, highest_of(result_.encoding))));
      add(Unary{activation_}, {last()});
    } else {
      add_in_float();
    }
    return finish();
  }

 private:
  bool has(Layer::Operand which) const { return which < fused_.inputs.size() && fused_.inputs[which] != kAbsent; }
  Encoding residual_encoding() const { return tensors_[fused_.inputs[Layer::kResidual]].type.encoding; }
  TensorId last() const { return steps_.back().outputs[0]; }

  TensorId add_tensor(const TensorSlot& slot) {
    tensors_.push_back(slot);
    return static_cast<TensorId>(tensors_.size() - 1);
  }

  void add(const Op& op, std::vector<TensorId> inputs, const Encoding& encoding = {}) {
    const std::string name = steps_.empty() ? fused_.name : cat(fused_.name, "/", name_of(op), "_", steps_.size());
    steps_.push_back(
        {op, std::move(inputs), {add_tensor({{DType::kFloat32, result_.shape, encoding}})}, name, fused_.cpu_reason});
  }

  std::vector<Operation> finish() {
    steps_.back().outputs = fused_.outputs;
    return std::move(steps_);
  }

  /// A dynamic layer becomes one that computes in float from its INT8 weights. The gain is applied in front of it, and
  /// what the shift adds to the sums goes into the bias, so that padding can stay zero.
  void take_out_smoothing() {
    const auto values = [&](Layer::Operand which) { return tensors_[fused_.inputs[which]].constant.to_floats(); };
    const std::vector<float> weights = values(Layer::kWeights);
    const std::vector<float> shift = values(Layer::kInputShift);
    const std::vector<float> gain = values(Layer::kInputGain);
    std::vector<float> bias = values(Layer::kBias);
    const size_t depth = weights.size() / bias.size();
    for (size_t channel = 0; channel < bias.size(); ++channel) {
      double sum = bias[channel];
      for (size_t tap = channel * depth; tap < (channel + 1) * depth; tap += gain.size()) {
        for (size_t input = 0; input < gain.size(); ++input) sum += weights[tap + input] * shift[input] * gain[input];
      }
      bias[channel] = static_cast<float>(sum);
    }
    const Tensor shifted = Tensor::of_floats({result_.channels()}, bias);
    operands_[Layer::kBias] = add_tensor({shifted.type(), shifted});
    add(Binary{BinaryKind::kMul}, {operands_[Layer::kInput], fused_.inputs[Layer::kInputGain]});
    tensors_[last()].type.shape = tensors_[operands_[Layer::kInput]].type.shape;
    operands_[Layer::kInput] = last();
  }

  /// clip(x) * gain is x * gain, clipped between scaled bounds; and the weights' scales can carry that factor.
  bool fold_gain() {
    gains_.assign(result_.channels(), 1);
    if (!activation_.is_identity() && activation_.kind != UnaryKind::kClip) return false;
    if (!has(Layer::kGain)) return true;
    gains_ = tensors_[fused_.inputs[Layer::kGain]].constant.to_floats();
    const Tensor weights = tensors_[operands_[Layer::kWeights]].constant;
    std::vector<float> scales = gains_;
    for (int64_t c = 0; c < result_.channels(); ++c) {
      scales[c] *= weights.type().encoding.scale(c);
      if (!std::isnormal(scales[c]) || scales[c] < 0) return false;
    }
    const TensorType scaled{DType::kFloat32, weights.shape(), Encoding::int8(scales)};
    operands_[Layer::kWeights] = add_tensor({scaled, Tensor(scaled, weights.bytes())});
    return true;
  }

  /// Rounding keeps order, so clipping the rounded sums gives the same bytes as rounding the clipped ones.
  void add_clipped_layer() {
    const bool fuses = as_fused(activation_).has_value() && (!has(Layer::kGain) || activation_.commutes_with_scaling());
    if (fuses) as_layer(layer_)->activation = activation_;
    add(layer_, operands_, result_.encoding);
    if (fuses) return;
    add_bound(BinaryKind::kMax, activation_.alpha, 0);
    add_bound(BinaryKind::kMin, activation_.beta, 255);
  }

  void add_bound(BinaryKind kind, float bound, uint8_t saturated) {
    const Encoding& encoding = result_.encoding;
    const auto zero = static_cast<float>(encoding.zero_point);
    std::vector<uint8_t> levels;
    levels.reserve(gains_.size());
    for (const float gain : gains_)
      levels.push_back(round_saturate(bound * (gain / encoding.scale()), -zero, 255 - zero) + encoding.zero_point);
    if (std::all_of(levels.begin(), levels.end(), [&](uint8_t level) { return level == saturated; })) return;
    const TensorType type{DType::kFloat32, {result_.channels()}, encoding};
    add(Binary{kind}, {last(), add_tensor({type, Tensor::copy_of(type, levels.data())})}, encoding);
  }

  void add_in_float() {
    const bool fuses = as_fused(activation_).has_value();
    if (fuses && !has(Layer::kResidual)) as_layer(layer_)->activation = activation_;
    add(layer_, operands_);
    if (has(Layer::kResidual))
      add(Binary{BinaryKind::kAdd, fuses ? activation_ : Activation{}}, {last(), fused_.inputs[Layer::kResidual]});
    if (has(Layer::kSlope)) {
      add(Binary{BinaryKind::kPRelu}, {last(), fused_.inputs[Layer::kSlope]});
    } else if (!fuses) {
      add(Unary{activation_}, {last()});
    }
    if (has(Layer::kGain)) add(Binary{BinaryKind::kMul}, {last(), fused_.inputs[Layer::kGain]});
    if (has(Layer::kShift)) add(Binary{BinaryKind::kAdd}, {last(), fused_.inputs[Layer::kShift]});
  }

  const Operation& fused_;
  std::vector<TensorSlot>& tensors_;
  const TensorType result_;
  Op layer_;
  Activation activation_;
  std::vector<TensorId> operands_;
  std::vector<float> gains_;
  std::vector<Operation> steps_;
};

}  // namespace

std::optional<FusedActivation> as_fused(const Activation& activation) {
  if (activation.is_identity()) return FusedActivation::kNone;
  if (activation.kind != UnaryKind::kClip || activation.alpha != 0) return std::nullopt;
  if (activation.beta == kInfinity) return FusedActivation::kRelu;
  if (activation.beta == 6) return FusedActivation::kRelu6;
  return std::nullopt;
}

std::vector<Operation> unfuse(const Operation& operation, std::vector<TensorSlot>& tensors, Sums sums) {
  if (as_layer(operation.op) != nullptr) return Unfuser(operation, tensors).split_layer(sums);
  if (std::holds_alternative<Attention>(operation.op)) return spell_attention(operation, tensors);
  const auto* binary = std::get_if<Binary>(&operation.op);
  if (binary == nullptr || binary->activation.is_identity()) return {operation};
  const bool fuses = takes_activation(binary->kind) && as_fused(binary->activation).has_value();
  return fuses ? std::vector{operation} : Unfuser(operation, tensors).split_binary();
}

}  // namespace omf
