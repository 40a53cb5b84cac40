#include "quantizer/fingerprint.h"

#include <cmath>

#include "format/keys.h"

namespace omf {
namespace {

/// The numbers that stand for one constant, in their order.
enum ChecksumPart : size_t { kElementCount, kSumOfMagnitudes, kSumOfValues, kChecksumParts };

/// What is computed from the input shape, such as a grid of positions or one over an area, does not count.
bool is_learnt(const Graph& graph, const Node& node, size_t operand) {
  const Tensor* constant = graph.constant(node.inputs[operand]);
  if (constant == nullptr || !constant->type().is_real()) return false;
  if (node.role(operand) == OperandRole::kPackedConstant) return true;
  const int64_t channels = graph.type(node.output()).channels();
  const bool has_a_value_per_channel = channels > 1 && constant->elements() == channels;
  const bool is_embedding_table = node.as<Gather>() != nullptr;
  return has_a_value_per_channel || is_embedding_table;
}

void append_checksum(const Tensor& constant, std::vector<float>& numbers) {
  // Neighbours count differently, so that the sums also change when values trade places.
  constexpr int kWeightPeriod = 7;
  double magnitudes = 0;
  double values = 0;
  int position = 0;
  for (const float value : constant.to_floats()) {
    position = position % kWeightPeriod + 1;
    if (!std::isfinite(value)) continue;
    magnitudes += position * std::fabs(static_cast<double>(value));
    values += position * static_cast<double>(value);
  }
  // As means of at most the largest value, they always fit a float.
  const double total_weight = kWeightPeriod * static_cast<double>(constant.elements()) + 1;
  numbers.insert(numbers.end(), {static_cast<float>(constant.elements()), static_cast<float>(magnitudes / total_weight),
                                 static_cast<float>(values / total_weight)});
}

bool differ(const std::vector<float>& saved, const std::vector<float>& present) {
  // A hundred times the rounding error of a float, and far below what any training changes.
  constexpr float kTolerance = 1e-5F;
  if (saved.size() != present.size()) return false;
  for (size_t first = 0; first < present.size(); first += kChecksumParts) {
    if (saved[first + kElementCount] != present[first + kElementCount]) continue;
    const float allowed = kTolerance * present[first + kSumOfMagnitudes];
    for (const size_t sum : {first + kSumOfMagnitudes, first + kSumOfValues}) {
      if (std::fabs(saved[sum] - present[sum]) > allowed) return true;
    }
  }
  return false;
}

}  // namespace

std::string structure_fingerprint(const Graph& graph) {
  std::string description;
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    const Tensor& weights = *graph.constant(node.inputs[Layer::kWeights]);
    std::string signs;
    for (const float weight : weights.to_floats()) signs += weight < 0 ? '-' : '+';
    description += cat(node.name, to_string(weights.shape()), crypto::view(crypto::sha256(signs)));
  }
  return to_hex(crypto::view(crypto::sha256(description)));
}

Checksums constant_checksums(const Graph& graph) {
  Checksums checksums;
  for (const Node& node : graph.nodes) {
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (is_learnt(graph, node, operand)) append_checksum(*graph.constant(node.inputs[operand]), checksums[node.name]);
    }
  }
  return checksums;
}

std::string form_fingerprint(const Graph& graph) {
  std::string description;
  for (const Node& node : graph.nodes) {
    description +=
        cat(node.name, name_of(node.op), name_of(node.fused_activation().kind), to_string(graph.shape(node.output())));
  }
  return to_hex(crypto::view(crypto::sha256(description)));
}

Checksums other_checksums(const Graph& graph) {
  Checksums checksums;
  for (const Node& node : graph.nodes) {
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const Tensor* constant = graph.constant(node.inputs[operand]);
      if (constant != nullptr && !is_learnt(graph, node, operand)) append_checksum(*constant, checksums[node.name]);
    }
    const std::vector<float> attributes = flatten(node.op).floats;
    if (!attributes.empty())
      append_checksum(Tensor::of_floats({std::ssize(attributes)}, attributes), checksums[node.name]);
  }
  return checksums;
}

std::optional<std::string> first_with_other_constants(const Checksums& saved, const Checksums& present) {
  for (const auto& [name, numbers] : saved) {
    const auto found = present.find(name);
    if (found != present.end() && differ(numbers, found->second)) return name;
  }
  return std::nullopt;
}

}  // namespace omf
