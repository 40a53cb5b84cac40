#include "quantizer/equalize.h"

#include <algorithm>
#include <cmath>

#include "optimizer/layer_edit.h"
#include "optimizer/rewriter.h"
#include "quantizer/channel_classes.h"
#include "quantizer/gains.h"
#include "quantizer/offsets.h"

namespace omf {
namespace {

/// Gains may come from a file, so this checks that all channels of a class have the same.
Gains gains_by_class(const Graph& graph, ChannelClasses& classes, const PerChannel& gains) {
  constexpr float kNotSet = 0;
  Gains by_class(classes.count(), kNotSet);
  by_class[ChannelClasses::kFixed] = 1;
  const std::vector<bool> can_be_negated = values_that_can_be_negated(graph);
  for (const Node& node : graph.nodes) {
    const auto named = gains.find(node.name);
    if (named == gains.end()) continue;
    const Gains& own = named->second;
    require(std::ssize(own) == graph.type(node.output()).channels(), "'", node.name, "' needs one gain per channel");
    for (int64_t channel = 0; channel < std::ssize(own); ++channel) {
      const float gain = own[channel];
      float& shared = by_class[classes.of(node.output(), channel)];
      const bool is_allowed = std::isnormal(gain) && (gain > 0 || can_be_negated[node.output()]);
      require(is_allowed && (shared == kNotSet || shared == gain), "the gains of '", node.name,
              "' must be positive, and agree with those of the tensors that it is tied to");
      shared = gain;
    }
  }
  std::ranges::replace(by_class, kNotSet, 1.0F);
  return by_class;
}

/// A rewrite rule that makes each value come out multiplied by its gains.
class ApplyGains {
 public:
  explicit ApplyGains(std::vector<Gains> by_value) : by_value_(std::move(by_value)) {}

  ValueId operator()(Rewriter& rw, const Node& node) {
    ValueId scaled = kAbsent;
    if (node.is_layer()) {
      scaled = scale_layer(rw, node);
    } else if (ChannelClasses::can_apply_gains(rw.graph(), node) && !gains_of(node.output()).empty()) {
      scaled = scale_result(rw, node, gains_of(node.output()));
    } else if (const auto factors = ChannelClasses::channel_factors(rw.graph(), node)) {
      scaled = scale_factors(rw, node, *factors);
    }
    if (scaled == kAbsent) return kAbsent;
    // Later nodes read the new value, and have to undo its gains.
    by_value_.resize(rw.graph().values.size());
    by_value_[scaled] = by_value_[node.output()];
    return scaled;
  }

 private:
  /// Empty if they are all 1.
  Gains gains_of(ValueId id) const { return id == kAbsent ? Gains{} : by_value_[id]; }

  /// Undoes the gains of a layer's input, and applies those of its result.
  ValueId scale_layer(Rewriter& rw, const Node& node) const {
    Gains input = gains_of(node.inputs[Layer::kInput]);
    const Gains residual = gains_of(node.input(Layer::kResidual));
    Gains result = gains_of(node.output());
    if (input.empty() && residual.empty() && result.empty()) return kAbsent;

    LayerEdit layer(rw, node);
    if (!input.empty()) {
      for (float& gain : input) gain = 1 / gain;
      layer.scale_inputs(input);
    }
    if (result.empty()) result.assign(layer.geometry().out_channels, 1);
    if (!residual.empty()) {
      // The sums have to take the residual's gains before the two are added. The activation lets those through.
      layer.scale_sums(residual);
      layer.scale_operand(Layer::kShift, residual);
      for (size_t channel = 0; channel < result.size(); ++channel) result[channel] /= residual[channel];
    }
    if (!are_all_one(result)) layer.scale_result(result);
    return layer.emit();
  }

  /// Has the factors of a product turn the gains of its features into those of its result.
  ValueId scale_factors(Rewriter& rw, const Node& node, size_t operand) const {
    const Gains features = gains_of(node.inputs[1 - operand]);
    Gains ratios = gains_of(node.output());
    if (ratios == features) return kAbsent;
    if (ratios.empty()) ratios.assign(features.size(), 1);
    for (size_t channel = 0; channel < features.size(); ++channel) ratios[channel] /= features[channel];
    std::vector<ValueId> inputs = node.inputs;
    rw.attribute_to({.name = node.name + "/gain", .origins = node.origins, .placement = node.placement});
    inputs[operand] = rw.binary(BinaryKind::kMul, inputs[operand], rw.floats(ratios));
    rw.attribute_to(node);
    return rw.add(node.op, inputs);
  }

  /// The same normalization or constant offset with its result multiplied per channel, as in SmoothQuant.
  static ValueId scale_result(Rewriter& rw, const Node& node, const Gains& gains) {
    const ValueId factors = rw.floats(gains);
    const auto scaled = [&](ValueId id) { return id == kAbsent ? id : rw.binary(BinaryKind::kMul, id, factors); };
    if (node.as<Normalize>() != nullptr) {
      const ValueId gain = node.input(Normalize::kGain) == kAbsent ? factors : scaled(node.inputs[Normalize::kGain]);
      return rw.add(node.op, {node.inputs[Normalize::kInput], gain, scaled(node.input(Normalize::kShift))});
    }
    rw.attribute_to({.name = node.name + "/gain", .origins = node.origins, .placement = node.placement});
    const std::vector<ValueId> inputs{scaled(node.inputs[0]), scaled(node.inputs[1])};
    rw.attribute_to(node);
    return rw.add(node.op, inputs);
  }

  std::vector<Gains> by_value_;
};

void apply_factors(TensorStats& stats, const std::vector<float>& factors) {
  stats.scale(factors);
  for (size_t channel = 0; channel < stats.channels(); ++channel) {
    if (factors[channel] < 0) std::swap(stats.low[channel], stats.high[channel]);
  }
}

void shift(TensorStats& stats, const std::vector<float>& offsets) {
  const auto rows = static_cast<double>(stats.rows);
  for (size_t channel = 0; channel < stats.channels(); ++channel) {
    const float offset = offsets[channel];
    stats.low[channel] += offset;
    stats.high[channel] += offset;
    stats.squares[channel] += (2 * stats.sums[channel] + rows * offset) * offset;
    stats.sums[channel] += rows * offset;
  }
}

}  // namespace

Graph equalize(Graph graph, const ChannelGains& gains) {
  if (!gains.factors.empty()) {
    ChannelClasses classes(graph);
    rewrite(graph, ApplyGains(classes.gains_by_value(gains_by_class(graph, classes, gains.factors))));
  }
  return with_offsets(std::move(graph), gains.offsets);
}

Statistics with_gains(Statistics statistics, const ChannelGains& gains) {
  for (const auto& [name, factors] : gains.factors) {
    if (statistics.contains(name)) apply_factors(statistics[name], factors);
  }
  for (const auto& [name, offsets] : gains.offsets) {
    if (statistics.contains(name)) shift(statistics[name], offsets);
  }
  return statistics;
}

}  // namespace omf
