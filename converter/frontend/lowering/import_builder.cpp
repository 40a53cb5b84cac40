#include "converter/frontend/lowering/import_builder.h"

#include <cmath>

namespace omf {
namespace {

bool is_valid_scale(float scale) { return std::isnormal(scale) && scale > 0; }

}  // namespace

std::optional<Encoding> ImportBuilder::per_tensor_encoding(const QuantParameters& parameters, DType level_type) const {
  const std::optional<float> scale = scalar_value(parameters.scale);
  const std::optional<float> zero_point = scalar_value(parameters.zero_point);
  if (!scale || !zero_point || !is_valid_scale(*scale)) return std::nullopt;
  // Activations are stored as uint8, so the levels of an int8 tensor move up.
  const int32_t shift = level_type == DType::kInt8 ? -INT8_MIN : 0;
  return Encoding::uint8(*scale, static_cast<int32_t>(*zero_point) + shift);
}

ValueId ImportBuilder::quantize(ValueId x, const QuantParameters& parameters, DType level_type) {
  const ValueId steps = unary(UnaryKind::kRound, binary(BinaryKind::kDiv, x, parameters.scale));
  const ValueId levels = cast(binary(BinaryKind::kAdd, steps, parameters.zero_point), level_type);  // Cast saturates.
  if (const auto encoding = per_tensor_encoding(parameters, level_type)) {
    quantized_[levels] = {.source = x, .encoding = *encoding};
  }
  return levels;
}

ValueId ImportBuilder::dequantize(ValueId levels, const QuantParameters& parameters) {
  if (graph().constant(levels) == nullptr && quantized_.contains(levels)) {
    const Rounding& rounding = quantized_.at(levels);
    if (per_tensor_encoding(parameters, type(levels).dtype) == rounding.encoding) {
      return add(Convert{}, {add(Convert{}, {rounding.source}, rounding.encoding)});
    }
  }
  const ValueId steps = binary(BinaryKind::kSub, cast(levels, DType::kFloat32), parameters.zero_point);
  const ValueId result = binary(BinaryKind::kMul, steps, parameters.scale);
  if (graph().constant(result) != nullptr) {
    const std::vector<float> scales = graph().constant(parameters.scale)->to_floats();
    if (std::ranges::all_of(scales, is_valid_scale)) weight_scales_[result] = scales;
  }
  return result;
}

void ImportBuilder::pass_scales(ValueId source, ValueId rearranged) {
  if (weight_scales_.contains(source)) weight_scales_[rearranged] = weight_scales_.at(source);
}

ValueId ImportBuilder::restore_integers(ValueId weights) {
  if (!weight_scales_.contains(weights)) return weights;
  const std::vector<float>& scales = weight_scales_.at(weights);
  const bool fits_output_channels = scales.size() == 1 || std::ssize(scales) == shape(weights).front();
  if (!fits_output_channels) return weights;

  const TensorType stored{.dtype = DType::kFloat32, .shape = shape(weights), .encoding = Encoding::int8(scales)};
  const int64_t weights_per_channel = product(stored.shape, 1);
  std::vector<int8_t> levels;
  for (const float weight : graph().constant(weights)->to_floats()) {
    const float scale = stored.encoding.scale(std::ssize(levels) / weights_per_channel);
    levels.push_back(static_cast<int8_t>(round_saturate(weight / scale, INT8_MIN, INT8_MAX)));
    if (static_cast<float>(levels.back()) * scale != weight) return weights;
  }
  return constant(Tensor::copy_of(stored, levels.data()));
}

}  // namespace omf
