#include "quantizer/gains.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "calibration/statistics/range_rules.h"
#include "quantizer/layer_noise.h"

namespace omf {
namespace {

/// Of the channels that are not always zero.
float median_magnitude(const TensorStats& stats) {
  std::vector<float> magnitudes;
  for (size_t channel = 0; channel < stats.channels(); ++channel) {
    const float magnitude = stats.range(channel).magnitude();
    if (magnitude > 0) magnitudes.push_back(magnitude);
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 2;
  std::nth_element(magnitudes.begin(), middle, magnitudes.end());
  return *middle;
}

/// Per channel, the gain at which it would fill the tensor's range.
Gains headroom(const TensorStats& stats) {
  // The short side of a lopsided range may grow to this share of the long side. That costs a sixth of a bit at most,
  // and without it the small negative side of HardSwish would hold every channel back.
  constexpr float kShortSideShare = 1.0F / 8;
  // A channel that was nearly silent on the samples may not be so on other inputs. It is taken to reach at least this
  // share of the median channel.
  constexpr float kQuietestChannelShare = 1.0F / 8;

  const Range whole = stats.range();
  const Range room = whole.merged({.low = -whole.high * kShortSideShare, .high = -whole.low * kShortSideShare});
  const float quietest = median_magnitude(stats) * kQuietestChannelShare;
  Gains gains(stats.channels());
  for (size_t channel = 0; channel < stats.channels(); ++channel) {
    const Range own = stats.range(channel);
    float gain = quietest > 0 ? whole.magnitude() / quietest : 1;
    if (own.high > 0) gain = std::min(gain, room.high / own.high);
    if (own.low < 0) gain = std::min(gain, room.low / own.low);
    gains[channel] = std::clamp(gain, 1.0F, kLargestGain);
  }
  return gains;
}

/// At strength 0 nothing changes, and at 1 every channel fills the range. This is the alpha of SmoothQuant.
Gains at_strength(Gains full, float strength) {
  for (float& gain : full) gain = std::pow(gain, strength);
  return full;
}

/// Predicts the noise in the worst of the layers that read a tensor.
class ReaderNoise {
 public:
  ReaderNoise(const Graph& graph, const std::vector<const Node*>& readers, const TensorStats& stats) : stats_(stats) {
    layers_.reserve(readers.size());
    for (const Node* layer : readers) layers_.emplace_back(graph, *layer, stats);
  }

  double over_signal(const Gains& gains) const {
    Range whole;
    for (size_t channel = 0; channel < stats_.channels(); ++channel) {
      const Range own = stats_.range(channel);
      whole = whole.merged({.low = own.low * gains[channel], .high = own.high * gains[channel]});
    }
    double worst = 0;
    for (const LayerNoise& layer : layers_) worst = std::max(worst, layer.over_signal(step_for(whole), gains));
    return worst;
  }

 private:
  const TensorStats& stats_;
  std::vector<LayerNoise> layers_;
};

/// The gains that are best for one tensor alone. What they spare the activations they put on the weights that read
/// them, so the best strength is one that balances the two.
Gains preferred_gains(const Graph& graph, const std::vector<const Node*>& readers, const TensorStats& stats) {
  // One scale cannot serve if it costs the median channel four of its bits, or leaves noise 17 dB below the signal.
  constexpr float kHarmfulSpread = 16;
  constexpr double kHarmfulNoise = 0.02;
  // At 30 dB below the signal, noise is not worth a risk.
  constexpr double kHarmlessNoise = 0.001;
  constexpr float kEvenStrength = 0.5F;
  constexpr std::array kStrengths{0.25F, kEvenStrength, 0.7F, 0.85F};
  // A strong gain brings a channel's extreme near the end of the range, so that extreme had better be well known.
  constexpr int64_t kRowsToTrustExtremes = 1000;
  // Each stronger gain has to be worth the risk of clipping what the samples did not show.
  constexpr double kClearlyLessNoise = 0.95;

  Gains best(stats.channels(), 1);
  if (!stats.finite) return best;
  const ReaderNoise noise(graph, readers, stats);
  double least_noise = noise.over_signal(best);
  const bool is_needed =
      least_noise > kHarmfulNoise || stats.range().magnitude() > kHarmfulSpread * median_magnitude(stats);
  if (!is_needed) return best;

  const Gains full = headroom(stats);
  if (readers.empty()) return at_strength(full, kEvenStrength);
  for (const float strength : kStrengths) {
    const bool is_risky = strength > kEvenStrength && stats.rows < kRowsToTrustExtremes;
    if (is_risky && least_noise < kHarmlessNoise) break;
    const Gains gains = at_strength(full, strength);
    const double found = noise.over_signal(gains);
    if (found < kClearlyLessNoise * least_noise) {
      least_noise = found;
      best = gains;
    }
  }
  return best;
}

/// What the tensors of one class of channels have said about its gain. Infinity means that none has spoken.
struct GainLimits {
  float preferred_by_layer_inputs = kInfinity;
  float preferred_by_others = kInfinity;
  float headroom = kInfinity;

  /// The least that a layer's input prefers, failing that the least that another tensor does, and never more than any
  /// of them has room for.
  float settle() const {
    const float preferred = std::isinf(preferred_by_layer_inputs) ? preferred_by_others : preferred_by_layer_inputs;
    const float gain = std::min(preferred, headroom);
    return std::isinf(gain) ? 1 : on_gain_grid(gain);
  }
};

}  // namespace

bool can_scale_result(const Node& node, const Soc& soc) {
  if (!node.is_layer() || soc.gain_after_activation) return true;
  const Activation activation = node.fused_activation();
  const bool has_residual = node.input(Layer::kResidual) != kAbsent;
  return !has_residual && (activation.commutes_with_scaling() || activation.kind == UnaryKind::kClip);
}

bool can_shift_result(const Node& node, const Soc& soc) {
  return !node.is_layer() || soc.gain_after_activation || node.fused_activation().is_identity();
}

std::vector<bool> values_that_can_be_negated(const Graph& graph) {
  std::vector<bool> can(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool takes_gains = node.is_layer() && graph.type(node.inputs[Layer::kWeights]).encoding.plain();
    can[node.output()] = takes_gains && node.fused_activation().is_identity() && node.input(Layer::kSlope) == kAbsent &&
                         node.input(Layer::kResidual) == kAbsent;
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const bool undoes_gains = takes_gains && operand == Layer::kInput;
      if (node.inputs[operand] != kAbsent && !undoes_gains) can[node.inputs[operand]] = false;
    }
  }
  for (const Port& port : graph.outputs) can[port.tensor] = false;
  for (const State& state : graph.states) can[state.output] = false;
  return can;
}

float on_gain_grid(float gain) {
  constexpr float kStepsPerOctave = 16;
  return std::exp2(std::floor(std::log2(gain) * kStepsPerOctave) / kStepsPerOctave);
}

PerChannel gains_by_name(const Graph& graph, ChannelClasses& classes, const Gains& by_class) {
  std::vector<Gains> by_value = classes.gains_by_value(by_class);
  PerChannel gains;
  for (const Node& node : graph.nodes) {
    if (!by_value[node.output()].empty()) gains[node.name] = std::move(by_value[node.output()]);
  }
  return gains;
}

ChannelGains needed_gains(const Graph& graph, const Statistics& statistics, const Soc& soc) {
  std::map<ValueId, std::vector<const Node*>> reading_layers;
  for (const Node& node : graph.nodes) {
    if (node.is_layer()) reading_layers[node.inputs[Layer::kInput]].push_back(&node);
  }

  ChannelClasses classes(graph);
  std::vector<GainLimits> limits(classes.count());
  for (const Node& node : graph.nodes) {
    const ValueId id = node.output();
    const auto found = statistics.find(node.name);
    const bool is_known_per_channel =
        found != statistics.end() && std::ssize(found->second.low) == graph.type(id).channels();
    if (!is_known_per_channel) continue;
    const TensorStats& stats = found->second;
    const std::vector<const Node*>& readers = reading_layers[id];
    const Gains room = can_scale_result(node, soc) ? headroom(stats) : Gains(stats.channels(), 1);
    const Gains preferred = preferred_gains(graph, readers, stats);
    for (int64_t channel = 0; channel < std::ssize(preferred); ++channel) {
      GainLimits& limit = limits[classes.of(id, channel)];
      float& least_preferred = readers.empty() ? limit.preferred_by_others : limit.preferred_by_layer_inputs;
      least_preferred = std::min(least_preferred, preferred[channel]);
      limit.headroom = std::min(limit.headroom, room[channel]);
    }
  }

  Gains by_class(classes.count());
  std::ranges::transform(limits, by_class.begin(), &GainLimits::settle);
  by_class[ChannelClasses::kFixed] = 1;
  return {.factors = gains_by_name(graph, classes, by_class)};
}

}  // namespace omf
