#include "converter/stages/sum_levels.h"

#include <cmath>
#include <set>
#include <utility>

#include "converter/export/expressible.h"
#include "optimizer/lower.h"
#include "quantizer/equalize.h"

namespace omf {
namespace {

/// Beyond these, the layer's result does not depend on its sums, or by less than 0.0001.
Range sums_that_matter(const Node& layer) {
  const Activation activation = layer.fused_activation();
  const Range all{.low = -kInfinity, .high = kInfinity};
  if (layer.input(Layer::kResidual) != kAbsent) return all;
  switch (activation.kind) {
    case UnaryKind::kClip:
      return {.low = activation.alpha, .high = activation.beta};
    case UnaryKind::kHardSigmoid:
      if (activation.alpha <= 0) return all;
      return {.low = -activation.beta / activation.alpha, .high = (1 - activation.beta) / activation.alpha};
    case UnaryKind::kHardSwish:
      return {.low = -3, .high = kInfinity};
    case UnaryKind::kGelu:
    case UnaryKind::kGeluTanh:
      return {.low = -5, .high = kInfinity};
    case UnaryKind::kSilu:
      return {.low = -12, .high = kInfinity};
    case UnaryKind::kSigmoid:  // Small scores are still ranked, so this goes down to where they vanish beside 1.
      return {.low = -17, .high = 12};
    default:
      return all;
  }
}

Range with_margin(const Range& range, float share) {
  return {.low = range.low - share * range.width(), .high = range.high + share * range.width()};
}

Range within(const Range& range, const Range& bounds) {
  return {.low = std::max(range.low, bounds.low), .high = std::min(range.high, bounds.high)};
}

/// What each channel has to cover, with room for inputs beyond the samples.
std::vector<Range> channel_ranges(const TensorStats& stats, const Range& bounds) {
  // A quarter of the width on each side costs 0.6 bits. A channel with only a few values, like one of a classifier's
  // scores, may go wherever the others went.
  constexpr float kMargin = 0.25F;
  constexpr float kMarginForFewValues = 4;
  constexpr int64_t kRowsToTrustExtremes = 1000;
  const float margin = stats.rows < kRowsToTrustExtremes ? kMarginForFewValues : kMargin;
  const Range room = within(with_margin(stats.range(), kMargin), bounds);
  std::vector<Range> ranges;
  ranges.reserve(stats.channels());
  for (size_t channel = 0; channel < stats.channels(); ++channel)
    ranges.push_back(within(with_margin(stats.range(channel), margin), room).with_zero());
  return ranges;
}

/// One serves all channels, so it is where the average channel has its zero.
int32_t common_zero_point(const std::vector<Range>& ranges) {
  float shares_below_zero = 0;
  float count = 0;
  Range whole;
  for (const Range& range : ranges) {
    whole = whole.merged(range);
    if (range.width() == 0) continue;
    shares_below_zero -= range.low / range.width();
    ++count;
  }
  return round_saturate(UINT8_MAX * shares_below_zero / count, whole.low < 0 ? 1 : 0,
                        whole.high > 0 ? UINT8_MAX - 1 : UINT8_MAX);
}

std::optional<SumLevels> levels_for(const std::vector<Range>& ranges) {
  constexpr float kMostOctaves = 16;
  SumLevels levels{.zero_point = common_zero_point(ranges)};
  const auto levels_below = static_cast<float>(std::max(levels.zero_point, 1));
  const auto levels_above = static_cast<float>(std::max(UINT8_MAX - levels.zero_point, 1));
  std::vector<float> steps;
  steps.reserve(ranges.size());
  for (const Range& range : ranges) steps.push_back(std::max(-range.low / levels_below, range.high / levels_above));
  levels.scale = std::ranges::max(steps);
  if (!std::isnormal(levels.scale)) return std::nullopt;
  for (const float step : steps) {
    const float octaves = step > 0 ? std::min(std::log2(levels.scale / step), kMostOctaves) : 0;
    levels.boosts.push_back(static_cast<uint8_t>(octaves * SumLevels::kBoostsPerOctave));
  }
  return levels;
}

/// A copy of a layer that gives its bare sums, in float.
Node sums_of(const Node& layer, Graph& graph) {
  Node twin{.op = layer.op,
            .inputs = {layer.inputs.begin(), layer.inputs.begin() + Layer::kResidual},
            .outputs = {graph.add_value({.type = graph.type(layer.output()).decoded()})},
            .name = layer.name + "/sums"};
  as_layer(twin.op)->activation = {};
  return twin;
}

}  // namespace

void measure_sum_levels(const PlacedModel& model, const OpenedSamples& samples, const QuantScheme& scheme,
                        const Workers& workers, QuantPlan& plan) {
  constexpr size_t kSamples = 32;  // The margins make up for the rest, and every conversion pays for these.
  const SampleSet& calibration = samples.shapes[model.calibrated_index].calibration;
  if (scheme.mode != QuantMode::kInt8 || calibration.empty()) return;
  plan.sum_levels.clear();

  Graph graph = apply_scheme(equalize(model.calibrated().graph, plan.gains), scheme, plan);
  const std::set<std::string> wanted = layers_with_float_sums(lower(graph).program);
  if (wanted.empty()) return;
  const auto first_twin = static_cast<ValueId>(graph.values.size());
  const std::deque<Node> nodes = std::exchange(graph.nodes, {});
  for (const Node& node : nodes) {
    if (node.is_layer() && wanted.contains(node.name)) graph.nodes.push_back(sums_of(node, graph));
    graph.nodes.push_back(node);
  }
  const Statistics statistics =
      collect_statistics_of([&](ValueId id) { return id >= first_twin; }, graph, calibration.spread(kSamples), workers);

  for (const Node& node : nodes) {
    const auto found = statistics.find(node.name + "/sums");
    if (!node.is_layer() || found == statistics.end() || !found->second.finite) continue;
    if (const auto levels = levels_for(channel_ranges(found->second, sums_that_matter(node))))
      plan.sum_levels[node.name] = *levels;
  }
}

}  // namespace omf
