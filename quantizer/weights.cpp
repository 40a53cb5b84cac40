#include "quantizer/weights.h"

#include <map>
#include <span>

#include "format/half.h"
#include "optimizer/placement.h"
#include "optimizer/storage.h"
#include "quantizer/compress.h"
#include "quantizer/plan.h"

namespace omf {
namespace {

/// Through the bit patterns, which order like the magnitudes and vectorize. Not finite if any value is not.
float largest_of(std::span<const float> values) {
  int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, bit_cast<int32_t>(value) & INT32_MAX);
  return bit_cast<float>(largest);
}

/// Replaces operand `which` of the nodes that `picks` accepts. Shared constants stay shared.
template <class Picks>
void compress_operands(Graph& graph, size_t which, int bits, const std::vector<std::string>& spared, Picks picks) {
  std::map<ValueId, ValueId> compressed;
  for (Node& node : graph.nodes) {
    if (!picks(node) || !graph.type(node.inputs[which]).encoding.plain()) continue;
    if (std::ranges::any_of(spared, [&](const std::string& pattern) { return matches_node(pattern, node); })) continue;
    ValueId& id = node.inputs[which];
    if (!compressed.contains(id)) {
      const Tensor rounded = round_weights(*graph.constant(id), {}, 0, bits);
      compressed[id] = graph.add_value({rounded.type(), rounded});
    }
    id = compressed[id];
  }
  graph.remove_dead_nodes();
}

}  // namespace

std::vector<float> weight_scales(const Tensor& weights, const Tensor& bias, float input_scale, int bits,
                                 bool per_tensor) {
  constexpr float kBiasRoom = 0x1p29F;  // Leaves the rest of 31 bits to the products and to bias correction.
  const int64_t depth = product(weights.shape(), 1);
  std::vector<float> scales;
  for (int64_t channel = 0; channel < weights.shape()[0]; ++channel) {
    scales.push_back(largest_of({weights.data<float>() + channel * depth, static_cast<size_t>(depth)}) /
                     top_level(bits));
  }
  // A dead channel still needs a scale, fine enough for its bias.
  const float least = std::max(std::ranges::max(scales) * 0x1p-20F, 1e-20F);
  for (size_t channel = 0; channel < scales.size(); ++channel) {
    const float for_bias = input_scale > 0 ? std::fabs(bias.data<float>()[channel]) / input_scale / kBiasRoom : 0;
    if (scales[channel] < 1e-20F) scales[channel] = least;
    scales[channel] = std::max(scales[channel], for_bias);
  }
  if (per_tensor) std::ranges::fill(scales, largest_of(scales));
  return scales;
}

double per_tensor_noise(const Tensor& weights) {
  const int64_t depth = product(weights.shape(), 1);
  const double step = largest_magnitude(weights) / top_level(kInt8Bits);
  double total = 0;
  int live = 0;
  for (int64_t channel = 0; channel < weights.shape()[0]; ++channel) {
    double energy = 0;
    for (const double weight : std::span(weights.data<float>() + channel * depth, depth)) energy += weight * weight;
    if (!(energy > 0)) continue;
    total += std::min(1.0, static_cast<double>(depth) * step * step / 12 / energy);
    ++live;
  }
  return live == 0 ? 0 : total / live;
}

Tensor round_weights(const Tensor& weights, const Tensor& bias, float input_scale, int bits, bool per_tensor) {
  if (!weights.type().encoding.plain() || bits == kFloatBits) return weights;
  if (bits == kHalfBits) {
    const float largest = largest_magnitude(weights);
    return largest > kHalfMax || (largest > 0 && largest < kHalfSmallestNormal) ? weights : stored_as_half(weights);
  }
  const TensorType type{DType::kFloat32, weights.shape(),
                        Encoding::int8(weight_scales(weights, bias, input_scale, bits, per_tensor))};
  if (!std::ranges::all_of(type.encoding.scales, [](float scale) { return std::isfinite(scale); })) return weights;
  const auto fill = [&, depth = product(type.shape, 1), top = top_level(bits)](uint8_t* bytes) {
    auto* __restrict out = reinterpret_cast<int8_t*>(bytes);
    const float* __restrict in = weights.data<float>();
    for (const float scale : type.encoding.scales) {
      const float inverse = 1 / scale;
      const int64_t count = depth;
      const float highest = top;
      for (int64_t i = 0; i < count; ++i)
        out[i] = static_cast<int8_t>(round_saturate(in[i] * inverse, -highest, highest));
      in += count;
      out += count;
    }
  };
  return {type, Bytes::create(type.bytes(), fill)};
}

void compress_layers(Graph& graph, int bits, const std::vector<std::string>& spared) {
  static_assert(size_t{Layer::kWeights} == Recurrent::kWeights);
  compress_operands(graph, Layer::kWeights, bits, spared,
                    [](const Node& node) { return node.is_layer() || node.as<Recurrent>() != nullptr; });
}

void compress_tables(Graph& graph, int bits, const std::vector<std::string>& spared) {
  constexpr int64_t kLeastElements = 1 << 14;
  constexpr int64_t kLeastRow = 16;
  compress_operands(graph, 0, bits, spared, [&](const Node& node) {
    const Tensor* table =
        node.as<Gather>() != nullptr && node.as<Gather>()->axis == 0 ? graph.constant(node.inputs[0]) : nullptr;
    return table != nullptr && table->type().is_real() && table->elements() >= kLeastElements &&
           product(table->shape(), 1) >= kLeastRow;
  });
}

void compress_layers(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float) {
  compress_layers(graph, format.bits, keep_float);
}

void compress_tables(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float) {
  compress_tables(graph, format.bits, keep_float);
}

}  // namespace omf
