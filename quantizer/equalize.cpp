#include "quantizer/equalize.h"

#include "calibration/runner.h"
#include "optimizer/layer_edit.h"
#include "optimizer/rewriter.h"
#include "quantizer/channel_classes.h"
#include "quantizer/layer_noise.h"

namespace omf {
namespace {

using Gains = std::vector<float>;

float median_magnitude(const TensorStats& stats) {
  std::vector<float> live;
  for (size_t c = 0; c < stats.channels(); ++c) {
    if (stats.range(c).magnitude() > 0) live.push_back(stats.range(c).magnitude());
  }
  if (live.empty()) return 0;
  const auto middle = live.begin() + (std::ssize(live) - 1) / 2;
  std::nth_element(live.begin(), middle, live.end());
  return *middle;
}

/// Per channel, the factor at which it would fill the tensor's range.
Gains headroom(const TensorStats& stats) {
  const Range whole = stats.range();
  // The short side of a lopsided range may grow a little; HardSwish's would otherwise hold every channel back.
  const Range room = whole.merged({-whole.high / 8, -whole.low / 8});
  // A channel that was nearly silent on the samples may not be so on other inputs.
  const float least = median_magnitude(stats) / 8;
  Gains factors;
  for (size_t c = 0; c < stats.channels(); ++c) {
    const Range own = stats.range(c);
    float factor = least > 0 ? whole.magnitude() / least : 1;
    if (own.high > 0) factor = std::min(factor, room.high / own.high);
    if (own.low < 0) factor = std::min(factor, room.low / own.low);
    factors.push_back(std::clamp(factor, 1.0F, 1e6F));
  }
  return factors;
}

Gains raised(Gains factors, float strength) {
  for (float& factor : factors) factor = std::pow(factor, strength);
  return factors;
}

float step_after(const TensorStats& stats, const Gains& gains) {
  Range whole;
  for (size_t c = 0; c < stats.channels(); ++c)
    whole = whole.merged({stats.range(c).low * gains[c], stats.range(c).high * gains[c]});
  return whole.width() / 255;
}

/// What is taken from the activations is put on the weights, so the best strength balances the two.
Gains wanted_gains(const Graph& graph, const std::vector<const Node*>& readers, const TensorStats& stats,
                   Equalization how_much) {
  constexpr float kHopelessSpread = 16;
  constexpr double kHopelessNoise = 0.02;
  constexpr int64_t kRowsToTrustExtremes = 1000;
  std::vector<LayerNoise> models;
  models.reserve(readers.size());
  for (const Node* layer : readers) models.emplace_back(graph, *layer, stats);
  const auto noise = [&](const Gains& gains) {
    double worst = 0;
    for (const LayerNoise& model : models) worst = std::max(worst, model.share(gains, step_after(stats, gains)));
    return worst;
  };
  const Gains room = headroom(stats);
  Gains best(stats.channels(), 1);
  double least = noise(best);
  const bool hopeless = least > kHopelessNoise || stats.range().magnitude() > kHopelessSpread * median_magnitude(stats);
  if (how_much == Equalization::kGuard && !hopeless) return best;
  if (readers.empty()) return raised(room, 0.5F);
  for (const float strength : {0.25F, 0.5F, 0.7F, 0.85F}) {
    if (strength > 0.5F && stats.rows < kRowsToTrustExtremes && least < kHopelessNoise / 20) break;
    const Gains gains = raised(room, strength);
    // A step has to be worth the risk of clipping what the samples did not show.
    if (const double found = noise(gains); found < 0.95 * least) {
      least = found;
      best = gains;
    }
  }
  return best;
}

Gains inverted(Gains factors) {
  for (float& factor : factors) factor = 1 / factor;
  return factors;
}

bool is_identity(const Gains& gains) {
  return std::ranges::all_of(gains, [](float gain) { return gain == 1; });
}

/// The same node with its result multiplied per channel, as in SmoothQuant; see ChannelClasses::applies_gains().
ValueId with_result_scaled(Rewriter& rw, const Node& node, const Gains& gains) {
  const ValueId factors = rw.floats(gains);
  const auto scaled = [&](ValueId id) { return id == kAbsent ? id : rw.binary(BinaryKind::kMul, id, factors); };
  if (node.as<Normalize>() != nullptr) {
    const ValueId gain = node.input(Normalize::kGain) == kAbsent ? factors : scaled(node.inputs[Normalize::kGain]);
    return rw.add(node.op, {node.inputs[0], gain, scaled(node.input(Normalize::kShift))});
  }
  rw.attribute_to({.name = node.name + "/gain", .origins = node.origins, .placement = node.placement});
  const std::vector<ValueId> inputs{scaled(node.inputs[0]), scaled(node.inputs[1])};
  rw.attribute_to(node);
  return rw.add(node.op, inputs);
}

/// Per value, its gains, or none if they are all 1.
std::vector<Gains> spread_over_values(const Graph& graph, ChannelClasses& classes, const Gains& by_class) {
  std::vector<Gains> gains(graph.values.size());
  for (const Node& node : graph.nodes) {
    const TensorType& type = graph.type(node.output());
    if (!type.is_real()) continue;
    Gains own;
    for (int64_t c = 0; c < type.channels(); ++c) own.push_back(by_class[classes.of(node.output(), c)]);
    if (!is_identity(own)) gains[node.output()] = std::move(own);
  }
  return gains;
}

}  // namespace

ChannelGains choose_gains(const Graph& graph, const Statistics& statistics, Equalization how_much,
                          bool after_activations) {
  std::map<ValueId, std::vector<const Node*>> readers;
  for (const Node& node : graph.nodes) {
    if (node.is_layer()) readers[node.inputs[Layer::kInput]].push_back(&node);
  }
  ChannelClasses classes(graph);
  // A class takes the least that any layer asks for, failing that the least of its other tensors, and never more than
  // any of its tensors has room for.
  Gains asked(classes.count(), kInfinity);
  Gains fallback = asked;
  Gains allowed = asked;
  for (const Node& node : graph.nodes) {
    const ValueId id = node.output();
    const auto found = statistics.find(node.name);
    if (found == statistics.end() || std::ssize(found->second.low) != graph.type(id).channels()) continue;
    const TensorStats& stats = found->second;
    const Activation activation = node.fused_activation();
    const bool folds = node.input(Layer::kResidual) == kAbsent &&
                       (activation.commutes_with_scaling() || activation.kind == UnaryKind::kClip);
    const bool fixed = node.is_layer() && !after_activations && !folds;
    const Gains room = fixed ? Gains(stats.channels(), 1) : headroom(stats);
    const Gains wanted = stats.finite ? wanted_gains(graph, readers[id], stats, how_much) : Gains(stats.channels(), 1);
    for (int64_t c = 0; c < std::ssize(wanted); ++c) {
      const size_t group = classes.of(id, c);
      float& wish = (readers[id].empty() ? fallback : asked)[group];
      wish = std::min(wish, wanted[c]);
      allowed[group] = std::min(allowed[group], room[c]);
    }
  }
  for (size_t group = 0; group < asked.size(); ++group) {
    const float gain = std::min(std::isinf(asked[group]) ? fallback[group] : asked[group], allowed[group]);
    // Sixteen steps per octave are plenty, and compress well.
    asked[group] =
        group == ChannelClasses::kPinned || std::isinf(gain) ? 1 : std::exp2(std::floor(std::log2(gain) * 16) / 16);
  }
  ChannelGains gains;
  std::vector<Gains> by_value = spread_over_values(graph, classes, asked);
  for (const Node& node : graph.nodes) {
    if (!by_value[node.output()].empty()) gains[node.name] = std::move(by_value[node.output()]);
  }
  return gains;
}

Graph equalize(Graph graph, const ChannelGains& gains) {
  if (gains.empty()) return graph;
  ChannelClasses classes(graph);
  Gains by_class(classes.count());
  by_class[ChannelClasses::kPinned] = 1;
  for (const Node& node : graph.nodes) {
    const auto named = gains.find(node.name);
    if (named == gains.end()) continue;
    require(std::ssize(named->second) == graph.type(node.output()).channels(), "'", node.name,
            "' needs one gain per channel");
    for (int64_t c = 0; c < std::ssize(named->second); ++c) {
      const float gain = named->second[c];
      float& shared = by_class[classes.of(node.output(), c)];
      require(std::isnormal(gain) && gain > 0 && (shared == 0 || shared == gain), "the gains of '", node.name,
              "' must be positive, and agree with those of the tensors that it is tied to");
      shared = gain;
    }
  }
  std::ranges::replace(by_class, 0.0F, 1.0F);
  std::vector<Gains> by_value = spread_over_values(graph, classes, by_class);

  rewrite(graph, [&](Rewriter& rw, const Node& node) {
    const auto gains_of = [&](ValueId id) { return id == kAbsent ? Gains{} : by_value[id]; };
    const auto note = [&](ValueId scaled) {
      by_value.resize(rw.graph().values.size());
      by_value[scaled] = by_value[node.output()];
      return scaled;
    };
    if (ChannelClasses::applies_gains(rw.graph(), node) && !gains_of(node.output()).empty())
      return note(with_result_scaled(rw, node, gains_of(node.output())));
    if (!node.is_layer()) return kAbsent;
    const Gains input = gains_of(node.inputs[Layer::kInput]);
    const Gains residual = gains_of(node.input(Layer::kResidual));
    const Gains result = gains_of(node.output());
    if (input.empty() && residual.empty() && result.empty()) return kAbsent;
    LayerEdit layer(rw, node);
    if (!input.empty()) layer.scale_inputs(inverted(input));
    Gains rest = result.empty() ? Gains(layer.geometry().out_channels, 1) : result;
    if (!residual.empty()) {
      // The sums follow the residual's scale, and carry it through the activation.
      layer.scale_sums(residual);
      layer.scale_operand(Layer::kShift, residual);
      for (size_t c = 0; c < rest.size(); ++c) rest[c] /= residual[c];
    }
    if (!is_identity(rest)) layer.scale_result(rest);
    return note(layer.emit());
  });
  return graph;
}

Statistics with_gains(Statistics statistics, const ChannelGains& gains) {
  for (const auto& [name, factors] : gains) {
    if (statistics.contains(name)) statistics[name].scale(factors);
  }
  return statistics;
}

}  // namespace omf
