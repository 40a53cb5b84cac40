#include "runtime-lite/backends/nnrt/legalize.h"

#include <algorithm>
#include <cmath>

#include "runtime-lite/unfuse.h"

namespace omf::nnrt {
namespace {

/// Rewrites one unfused step that has a quantized result.
class IntegerRewrite {
 public:
  IntegerRewrite(const Operation& step, std::vector<TensorSlot>& tensors)
      : step_(step), tensors_(tensors), result_(tensors[step.outputs[0]].type) {}

  std::vector<Operation> run() && {
    const TensorId x = step_.inputs[0];
    const auto* unary = std::get_if<Unary>(&step_.op);
    if (const auto* binary = std::get_if<Binary>(&step_.op)) {
      rewrite_binary(*binary);
    } else if (is_features(x) && std::holds_alternative<Convert>(step_.op)) {
      add_product(x, {1}, {});
    } else if (is_features(x) && unary != nullptr && unary->function.kind == UnaryKind::kLeakyRelu) {
      add_prelu(x, {unary->function.alpha});
    }
    if (steps_.empty()) return {step_};
    steps_.back().outputs = step_.outputs;
    return std::move(steps_);
  }

 private:
  bool is_features(TensorId id) const {
    const TensorSlot& slot = tensors_[id];
    return !slot.constant && slot.type.is_quantized() && slot.type.shape == result_.shape;
  }

  /// The values of a float constant that has one in all, or one per channel. Empty for any other tensor.
  std::vector<float> channel_values(TensorId id) const {
    const Tensor& constant = tensors_[id].constant;
    if (!constant || constant.type().is_quantized() || constant.elements() != constant.type().channels()) return {};
    std::vector<float> values = constant.to_floats();
    if (!std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); })) return {};
    return values;
  }

  TensorId add_tensor(const TensorSlot& slot) {
    tensors_.push_back(slot);
    return static_cast<TensorId>(tensors_.size() - 1);
  }
  TensorId add_constant(const TensorType& type, const void* data) {
    return add_tensor({type, Tensor::copy_of(type, data)});
  }

  TensorId add(const Op& op, std::vector<TensorId> inputs, const TensorType& type) {
    steps_.push_back({op, std::move(inputs), {add_tensor({type})}, step_.name, step_.cpu_reason});
    return steps_.back().outputs[0];
  }

  /// A number as the farthest level from zero of an encoding of its own, which holds it exactly.
  TensorId add_scalar(float value) {
    constexpr uint8_t kTop = UINT8_MAX;
    const float scale = std::fabs(value) / kTop;
    const bool is_zero = !std::isnormal(scale);
    const uint8_t level = value > 0 && !is_zero ? kTop : 0;
    const Encoding encoding = is_zero ? Encoding::uint8(1, 0) : Encoding::uint8(scale, kTop - level);
    return add_constant({DType::kFloat32, {1}, encoding}, &level);
  }

  void rewrite_binary(const Binary& op) {
    const bool is_swapped = commutes(op.kind) && !is_features(step_.inputs[0]);
    const TensorId x = step_.inputs[is_swapped ? 1 : 0];
    const TensorId other = step_.inputs[is_swapped ? 0 : 1];
    if (op.kind == BinaryKind::kSub && is_features(other) && channel_values(x).size() == 1) {
      add(op, {add_scalar(channel_values(x).front()), other}, result_);
      return;
    }
    if (!is_features(x)) return;
    const bool has_one_encoding =
        tensors_[x].type.encoding == result_.encoding && tensors_[other].type.encoding == result_.encoding;
    if ((op.kind == BinaryKind::kMin || op.kind == BinaryKind::kMax) && has_one_encoding) add_bound(op.kind, x, other);

    std::vector<float> values = channel_values(other);
    if (values.empty()) return;
    if (op.kind == BinaryKind::kSub) {
      for (float& value : values) value = -value;
    }
    if (op.kind == BinaryKind::kAdd || op.kind == BinaryKind::kSub) add_sum(x, values, op.activation);
    if (op.kind == BinaryKind::kMul) add_product(x, values, op.activation);
    if (op.kind == BinaryKind::kPRelu) add_prelu(x, values);
  }

  /// min(x, b) = x - relu(x - b), and max(x, b) = x + relu(b - x). The excess is a whole number of steps.
  void add_bound(BinaryKind kind, TensorId x, TensorId bound) {
    const TensorType excess{DType::kFloat32, result_.shape, Encoding::uint8(result_.encoding.scale(), 0)};
    const Binary positive_difference{BinaryKind::kSub, Activation::relu()};
    if (kind == BinaryKind::kMin) {
      add(Binary{BinaryKind::kSub}, {x, add(positive_difference, {x, bound}, excess)}, result_);
    } else {
      add(Binary{BinaryKind::kAdd}, {x, add(positive_difference, {bound, x}, excess)}, result_);
    }
  }

  /// relu(x) + slopes * (x - relu(x)). One of the two terms is zero, so each element is still rounded only once.
  void add_prelu(TensorId x, const std::vector<float>& slopes) {
    const TensorType input = tensors_[x].type;
    const TensorId positive = add(Unary{Activation::relu()}, {x}, input);
    const TensorId negative = add(Binary{BinaryKind::kSub}, {x, positive}, input);
    add(Binary{BinaryKind::kAdd}, {positive, add_product(negative, slopes, {})}, result_);
  }

  TensorId add_product(TensorId x, const std::vector<float>& factors, const Activation& activation) {
    if (factors.size() > 1) return add_depthwise(x, factors, std::vector<float>(factors.size()), activation);
    return add(Binary{BinaryKind::kMul, activation}, {x, add_scalar(factors.front())}, result_);
  }

  TensorId add_sum(TensorId x, const std::vector<float>& offsets, const Activation& activation) {
    if (offsets.size() > 1) return add_depthwise(x, std::vector<float>(offsets.size(), 1), offsets, activation);
    return add(Binary{BinaryKind::kAdd, activation}, {x, add_scalar(offsets.front())}, result_);
  }

  /// x * factors + offsets. The operand of a Mul or an Add has one scale, which would cost the small values their
  /// digits. The weights of a 1 x 1 depthwise convolution have a scale each.
  TensorId add_depthwise(TensorId x, const std::vector<float>& factors, const std::vector<float>& offsets,
                         const Activation& activation) {
    constexpr double kLargestBias = INT32_MAX - UINT8_MAX * INT8_MAX;
    const int64_t channels = result_.channels();
    const TensorType input = tensors_[x].type;
    std::vector<float> scales(channels, 1);
    std::vector<int8_t> weights(channels);
    std::vector<int32_t> biases(channels);
    for (int64_t channel = 0; channel < channels; ++channel) {
      if (const float scale = std::fabs(factors[channel]) / INT8_MAX; std::isnormal(scale)) {
        scales[channel] = scale;
        weights[channel] = factors[channel] < 0 ? -INT8_MAX : INT8_MAX;
      }
      const double bias = static_cast<double>(offsets[channel]) / input.encoding.scale() / scales[channel];
      if (!(std::fabs(bias) < kLargestBias)) unsupported("NNRt cannot add so large a constant in INT8");
      biases[channel] = static_cast<int32_t>(std::lrint(bias));
    }

    Conv2d conv;
    conv.activation = activation;
    conv.groups = channels;
    const bool is_image = result_.rank() == 4;
    const Shape image = is_image ? result_.shape : Shape{1, result_.elements() / channels, 1, channels};
    const TensorId y =
        add(conv,
            {is_image ? x : add(Reshape{{image}}, {x}, input.with_shape(image)),
             add_constant({DType::kFloat32, {channels, 1, 1, 1}, Encoding::int8(scales)}, weights.data()),
             add_constant({DType::kFloat32, {channels}, Encoding::accumulator()}, biases.data())},
            result_.with_shape(image));
    return is_image ? y : add(Reshape{{result_.shape}}, {y}, result_);
  }

  const Operation& step_;
  std::vector<TensorSlot>& tensors_;
  const TensorType result_;
  std::vector<Operation> steps_;
};

}  // namespace

std::vector<Operation> legalize(const Operation& operation, std::vector<TensorSlot>& tensors) {
  std::vector<Operation> steps;
  for (const Operation& step : unfuse(operation, tensors)) {
    if (tensors[step.outputs[0]].type.is_quantized()) {
      for (Operation& part : IntegerRewrite(step, tensors).run()) steps.push_back(std::move(part));
    } else {
      steps.push_back(step);
    }
  }
  return steps;
}

}  // namespace omf::nnrt
