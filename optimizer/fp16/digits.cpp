// FP16 rounds a value by up to 1 part in 2,048. That is too much where only differences between values matter.

#include <cmath>
#include <limits>
#include <numeric>

#include "optimizer/fp16/rules.h"
#include "optimizer/storage.h"

namespace omf::fp16 {
namespace {

/// A value that is this many times its unit (a pixel, a radian, its own deviation) is rounded by up to 1/32 of the
/// unit. That is about what 8 bits do to an ordinary activation.
constexpr double kMostUnits = 64;

/// Whether an error in the data of a node reaches its result unchanged, but for a factor.
bool is_linear(const Graph& graph, const Node& node) {
  if (graph.multiply_accumulates(node) > 0) return false;
  const bool is_arithmetic = node.as<Binary>() != nullptr || node.as<Where>() != nullptr || node.is(UnaryKind::kNeg);
  return is_arithmetic || node.precision_need(0) == PrecisionNeed::kEightBits ||
         graph.value_rule(node) != ValueRule::kComputed;
}

/// How many units a value of 1 is to a node that reads positions.
double units_per_one(const Graph& graph, const Node& reader) {
  if (reader.as<GridSample>() == nullptr) return 1;
  const Shape& image = graph.shape(reader.inputs[GridSample::kImage]);
  return static_cast<double>(std::max(image[1], image[2])) / 2;  // The grid runs from -1 to 1.
}

bool rides_on_offset(double squared_mean, double variance) {
  return variance > 0 && squared_mean > kMostUnits * kMostUnits * variance;
}

/// Fewer values than this say little about their deviation.
bool has_enough_rows(const ValueSummary& summary) { return summary.rows >= 8; }

bool some_channel_rides_on_offset(const ValueSummary& summary) {
  for (size_t channel = 0; channel < summary.means.size(); ++channel) {
    const double mean = summary.means[channel];
    if (rides_on_offset(mean * mean, summary.variances[channel])) return has_enough_rows(summary);
  }
  return false;
}

bool whole_tensor_rides_on_offset(const ValueSummary& summary) {
  const double squared_means =
      std::inner_product(summary.means.begin(), summary.means.end(), summary.means.begin(), 0.0);
  return has_enough_rows(summary) &&
         rides_on_offset(squared_means, std::reduce(summary.variances.begin(), summary.variances.end()));
}

/// Per value, whether it is an input, or comes from one with no layer between: a measurement in its own units.
std::vector<bool> find_raw_features(const Guard& guard) {
  std::vector<bool> is_raw(guard.graph.values.size());
  for (const Port& port : guard.graph.inputs) is_raw[port.tensor] = true;
  const auto is_raw_or_constant = [&](ValueId id) { return !guard.is_activation(id) || is_raw[id]; };
  for (const Node& node : guard.graph.nodes) {
    is_raw[node.output()] = is_linear(guard.graph, node) && std::ranges::all_of(node.inputs, is_raw_or_constant);
  }
  return is_raw;
}

/// Whether a node adds or subtracts a constant that is larger than the mean of any picture.
bool shifts_far(const Graph& graph, const Node& node) {
  constexpr float kLargestPixel = 255;
  if (!node.is(BinaryKind::kAdd) && !node.is(BinaryKind::kSub)) return false;
  return std::ranges::any_of(node.inputs, [&](ValueId id) {
    const Tensor* constant = graph.constant(id);
    return constant != nullptr && constant->type().is_real() && largest_magnitude(*constant) > kLargestPixel;
  });
}

/// Per value, whether its signal would be lost to its offset.
///
/// Each raw feature counts alone: a pressure of 1013 +- 0.1 may stand beside a temperature. Inside a network, channels
/// and gates that hardly vary are common and harmless. There it takes a whole tensor, whose offset is then taken off
/// again or which is an output.
std::vector<bool> find_offsets(const Guard& guard) {
  const Graph& graph = guard.graph;
  const std::vector<bool> is_raw = find_raw_features(guard);
  std::vector<bool> has_offset(graph.values.size());
  const auto is_measured_whole = [&](ValueId id) {
    return guard.has_real_samples && guard.is_activation(id) && whole_tensor_rides_on_offset(guard.summary(id));
  };

  for (const Port& port : graph.outputs) has_offset[port.tensor] = is_measured_whole(port.tensor);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool result_has_offset = has_offset[node->output()];
    const bool can_cancel =
        node->is(BinaryKind::kAdd) || node->is(BinaryKind::kSub) || node->as<Normalize>() != nullptr;
    const bool cancels = can_cancel && !is_measured_whole(node->output());
    for (const ValueId id : node->inputs) {
      if (!guard.is_activation(id)) continue;
      if (result_has_offset && graph.value_rule(*node) == ValueRule::kCopied) has_offset[id] = true;
      if ((cancels || result_has_offset) && is_measured_whole(id)) has_offset[id] = true;
      if (!is_raw[id]) continue;
      if (guard.has_real_samples ? some_channel_rides_on_offset(guard.summary(id)) : shifts_far(graph, *node)) {
        has_offset[id] = true;
      }
    }
  }
  return has_offset;
}

}  // namespace

void guard_positions(Guard& guard) {
  const char* reason = "it computes a position, an angle or an index, which needs more digits than FP16 has";
  // Per value that leads to such an operand, the units_per_one() of that. Otherwise 0.
  std::vector<double> units(guard.graph.values.size());
  for (auto node = guard.graph.nodes.rbegin(); node != guard.graph.nodes.rend(); ++node) {
    const double result_units = units[node->output()];
    // The arithmetic around a position is cheap. A layer is not, and what it adds to one is usually small.
    const bool is_large = guard.summary(node->output()).magnitude * result_units > kMostUnits;
    const bool carries_position = result_units > 0 && (is_linear(guard.graph, *node) || is_large);
    if (carries_position) Guard::keep_in_fp32(*node, reason);

    for (size_t operand = 0; operand < node->inputs.size(); ++operand) {
      const ValueId id = node->inputs[operand];
      if (!guard.is_activation(id)) continue;
      const bool is_residual = node->is_layer() && operand == Layer::kResidual;
      if (node->precision_need(operand) == PrecisionNeed::kAllDigits) {
        Guard::keep_in_fp32(*node, reason);
        units[id] = std::max(units[id], units_per_one(guard.graph, *node));
      } else if (carries_position && (is_linear(guard.graph, *node) || is_residual)) {
        // A sum keeps the units of its result. For a factor, the ratio of the magnitudes converts them.
        const float own = guard.summary(id).magnitude;
        const bool rescales =
            node->as<Binary>() != nullptr && !node->is(BinaryKind::kAdd) && !node->is(BinaryKind::kSub);
        const double factor = rescales && own > 0 ? guard.summary(node->output()).magnitude / own : 1;
        units[id] = std::max({units[id], result_units * factor, std::numeric_limits<double>::min()});
      }
    }
  }
}

void guard_offsets(Guard& guard) {
  const std::vector<bool> has_offset = find_offsets(guard);
  const auto is_at_risk = [&](ValueId id) { return id != kAbsent && has_offset[id]; };
  for (Node& node : guard.graph.nodes) {
    if (std::ranges::any_of(node.inputs, is_at_risk) || std::ranges::any_of(node.outputs, is_at_risk)) {
      Guard::keep_in_fp32(node, "its values vary by too little around their offset for FP16");
    }
  }
}

}  // namespace omf::fp16
