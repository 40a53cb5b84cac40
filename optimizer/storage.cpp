#include "optimizer/storage.h"

#include <span>

namespace omf {

float largest_magnitude(const Tensor& tensor) {
  const Tensor plain = tensor.decoded();
  float largest = 0;
  for (const float value : std::span(plain.data<float>(), plain.elements())) {
    largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
  }
  return largest;
}

Tensor stored_as_half(const Tensor& tensor) {
  const TensorType type{DType::kFloat32, tensor.shape(), Encoding::half()};
  const auto fill = [&](uint8_t* out) {
    cast_elements(DType::kFloat32, tensor.decoded().data<float>(), DType::kFloat16, out, type.elements());
  };
  return {type, Bytes::create(type.bytes(), fill)};
}

bool sums_fit_int32(const Tensor& weights, const Tensor& bias, float input_scale) {
  constexpr double kLargestInput = UINT8_MAX;
  constexpr double kLargestWeight = -INT8_MIN;
  const std::vector<float> biases = bias.to_floats();
  const int64_t depth = weights.elements() / bias.elements();
  for (int64_t channel = 0; channel < bias.elements(); ++channel) {
    const float unit = input_scale * weights.type().encoding.scale(channel);
    const double room = INT32_MAX - std::fabs(static_cast<double>(biases[channel]) / unit) - 1;
    if (!std::isnormal(unit) || std::isnan(room)) return false;
    const bool fits_with_any_weights = kLargestInput * kLargestWeight * static_cast<double>(depth) <= room;
    if (fits_with_any_weights) continue;
    int64_t total = 0;
    for (const int8_t weight : std::span(weights.data<int8_t>() + channel * depth, depth)) total += std::abs(weight);
    if (kLargestInput * static_cast<double>(total) > room) return false;
  }
  return true;
}

Tensor stored_as_accumulator(const Tensor& bias, const Encoding& weights, float input_scale) {
  std::vector<int32_t> steps;
  for (const double value : bias.to_floats()) {
    steps.push_back(static_cast<int32_t>(std::llrint(value / (input_scale * weights.scale(std::ssize(steps))))));
  }
  return Tensor::copy_of({DType::kFloat32, bias.shape(), Encoding::accumulator()}, steps.data());
}

}  // namespace omf
