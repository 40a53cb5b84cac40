#include "quantizer/rescue.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "calibration/metrics/evaluator.h"
#include "calibration/metrics/metrics.h"
#include "calibration/metrics/spread.h"
#include "calibration/runner.h"
#include "quantizer/logits.h"

namespace omf {
namespace {

/// Faults of this size show on any handful of samples, and the quick calibration methods have to stay quick.
constexpr size_t kRescueSamples = 8;

/// The loss of the worst output, with the part that all samples have in common taken off. Landmarks that move by a few
/// pixels around a mean shape have a cosine near 1 whatever happens to them; this figure falls when the movement is
/// lost.
class OffsetFreeLoss final : public Metric {
 public:
  Workers::Merge observe(const Outcome& outcome) override {
    return [this, candidate = outcome.candidate, reference = outcome.reference] {
      outputs_.resize(candidate.size());
      ++samples_;
      for (size_t index = 0; index < outputs_.size(); ++index) {
        // Rows that come and go, such as boxes after suppression, cannot be compared one by one.
        if (!holds_floats(reference[index].type()) || candidate[index].shape() != reference[index].shape()) continue;
        const Difference found = difference(candidate[index], reference[index]);
        outputs_[index].noise += found.noise;
        outputs_[index].signal += found.signal;
        outputs_[index].spread.add(reference[index].to_floats());
      }
    };
  }

  double worst() const {
    double worst = 0;
    for (const Sums& output : outputs_) {
      const double variation = static_cast<double>(samples_) * output.spread.total_variance();
      const double signal = variation > 0 ? variation : output.signal;
      // Noise that lies across a signal costs the cosine half of its relative energy.
      if (signal > 0 && std::isfinite(signal)) worst = std::max(worst, std::min(1.0, output.noise / signal / 2));
    }
    return worst;
  }

 private:
  struct Sums {
    double noise = 0, signal = 0;
    Spread spread;
  };

  std::vector<Sums> outputs_;
  size_t samples_ = 0;
};

/// A quantization group whose rounding may do more harm than its size suggests.
struct RiskyGroup {
  size_t group;
  std::string reason;  ///< For its layers, if they end up in float.
};

bool is_rounded(const QuantPlan& plan, const QuantizationGroup& group) {
  const auto is_integer = [&](const std::string& layer) { return plan.layers.at(layer).is_integer(); };
  return group.needs_range() &&
         (is_quantized_by_producers(plan, group) || std::ranges::any_of(group.direct_layers, is_integer));
}

/// The inputs of the layers shortly before an operator that needs tiny values or all digits, in the order of the graph.
std::vector<RiskyGroup> groups_before_demanding_operators(const Analysis& analysis, const QuantPlan& plan) {
  // Enough for the front end of a speech model: framing, a Fourier transform and a filter bank before a logarithm.
  constexpr int kMostLayersBetween = 3;
  struct Demand {
    const Node* node;
    int layers_between;
  };
  const Graph& graph = analysis.graph();
  std::map<ValueId, Demand> demands;                 // The nearest one that each value leads to.
  std::map<std::string, const Node*> layer_demands;  // The same for layers, by name.
  const auto note = [&](ValueId id, const Demand& demand) {
    if (id == kAbsent || !graph.type(id).is_real() || demand.layers_between >= kMostLayersBetween) return;
    const auto [known, is_new] = demands.try_emplace(id, demand);
    if (!is_new && demand.layers_between < known->second.layers_between) known->second = demand;
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto later = demands.find(node->output());
    if (later != demands.end() && node->is_layer()) layer_demands[node->name] = later->second.node;
    for (size_t operand = 0; operand < node->inputs.size(); ++operand) {
      const PrecisionNeed need = node->precision_need(operand);
      if (need == PrecisionNeed::kTinyValues || need == PrecisionNeed::kAllDigits) {
        note(node->inputs[operand], {.node = &*node, .layers_between = 0});
      } else if (later != demands.end()) {
        const int layers_between = later->second.layers_between + (node->is_layer() ? 1 : 0);
        note(node->inputs[operand], {.node = later->second.node, .layers_between = layers_between});
      }
    }
  }

  std::vector<RiskyGroup> risky;
  for (size_t index = 0; index < analysis.groups().size(); ++index) {
    const QuantizationGroup& group = analysis.groups()[index];
    const auto layer = std::ranges::find_if(group.direct_layers,
                                            [&](const std::string& name) { return layer_demands.contains(name); });
    if (layer == group.direct_layers.end() || !is_rounded(plan, group)) continue;
    const Node& demanding = *layer_demands.at(*layer);
    risky.push_back(
        {.group = index, .reason = cat(name_of(demanding.op), " '", demanding.name, "' magnifies its rounding error")});
  }
  return risky;
}

/// Per group, the share of the differences between two samples that are smaller than one step, and so mostly lost.
std::vector<double> shares_lost_in_rounding(const Analysis& analysis, const QuantPlan& plan, const SampleSet& samples) {
  // A share needs no more, and so the tensors of a whole sample need not be held.
  constexpr size_t kValuesCompared = 1024;
  struct Counts {
    double differences = 0, lost = 0;
  };
  struct Source {
    size_t group;
    float step;
    std::vector<float> previous;  ///< On the sample before.
  };
  std::map<ValueId, Source> sources;
  for (size_t index = 0; index < analysis.groups().size(); ++index) {
    const QuantizationGroup& group = analysis.groups()[index];
    if (!is_rounded(plan, group)) continue;
    const float step = step_for(plan.tensors.at(group.tensors.front()).range);
    for (const ValueId id : group.sources) sources[id] = {.group = index, .step = step};
  }

  std::vector<Counts> counts(analysis.groups().size());
  GraphRunner runner(analysis.graph(), /*threads=*/1);
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    runner.run(samples, sample, /*thread=*/0, [&](ValueId id, const uint8_t* data) {
      if (!sources.contains(id)) return;
      Source& source = sources.at(id);
      std::vector<float> values = thinned_out(as_floats(data, analysis.graph().type(id)), kValuesCompared);
      for (size_t index = 0; index < source.previous.size(); ++index) {
        const float distance = std::fabs(values[index] - source.previous[index]);
        if (distance > 0) ++counts[source.group].differences;
        if (distance > 0 && distance < source.step) ++counts[source.group].lost;
      }
      source.previous = std::move(values);
    });
  }

  std::vector<double> shares(counts.size());
  std::ranges::transform(counts, shares.begin(),
                         [](const Counts& count) { return count.lost / std::max(count.differences, 1.0); });
  return shares;
}

/// The groups whose steps are too coarse to tell the samples apart, worst first.
std::vector<RiskyGroup> coarsely_rounded_groups(const Analysis& analysis, const QuantPlan& plan,
                                                const SampleSet& samples) {
  // Bell-shaped values that fill their range lose a few percent. At this share they have under four bits left.
  constexpr double kLeastShareLost = 0.25;
  const std::vector<double> shares = shares_lost_in_rounding(analysis, plan, samples);
  std::vector<RiskyGroup> risky;
  for (size_t index = 0; index < shares.size(); ++index) {
    if (shares[index] < kLeastShareLost) continue;
    risky.push_back({.group = index,
                     .reason = cat(std::lround(100 * shares[index]),
                                   "% of what differs between samples at its input is less than one 8-bit step")});
  }
  std::ranges::stable_sort(risky, std::greater(), [&](const RiskyGroup& each) { return shares[each.group]; });
  return risky;
}

std::vector<RiskyGroup> find_risky_groups(const Analysis& analysis, const QuantPlan& plan, const SampleSet& samples) {
  // Each may cost a measurement, and a fault that needs more is spread over the model.
  constexpr size_t kMostOfEachKind = 6;
  std::vector<RiskyGroup> risky = groups_before_demanding_operators(analysis, plan);
  risky.resize(std::min(risky.size(), kMostOfEachKind));
  std::vector<RiskyGroup> coarse = coarsely_rounded_groups(analysis, plan, samples);
  coarse.resize(std::min(coarse.size(), kMostOfEachKind));
  for (RiskyGroup& each : coarse) {
    if (std::ranges::count(risky, each.group, &RiskyGroup::group) == 0) risky.push_back(std::move(each));
  }
  return risky;
}

QuantPlan with_groups_in_float(const Analysis& analysis, QuantPlan plan, const std::vector<RiskyGroup>& groups) {
  for (const RiskyGroup& risky : groups) {
    const QuantizationGroup& group = analysis.groups()[risky.group];
    set_quantized_by_producers(plan, group, false);
    for (const std::string& name : group.direct_layers) {
      LayerPlan& layer = plan.layers.at(name);
      if (layer.is_integer()) layer = LayerPlan::in_float(risky.reason);
    }
  }
  feed_float_layers_in_float(plan, analysis.groups());
  return plan;
}

}  // namespace

bool rescue_plan(const Analysis& analysis, QuantPlan& plan, const FittingSamples& samples, const Workers& workers) {
  // An output whose movement has a cosine under 0.99, the usual bar, is badly off.
  constexpr double kRuinousLoss = 0.01;
  // The risky groups are to blame if no more than this share of the loss is left without them.
  constexpr double kMostShareLeft = 0.25;
  // A group is quantized after all if the loss then stays well within the bar, or near the least that is possible.
  constexpr double kSoundLoss = kRuinousLoss / 3;
  constexpr double kNearLeastLoss = 1.5;

  // All in FP32 but for what the plan rounds. What an NPU's FP16 loses is for placement to mend.
  const Graph& graph = analysis.graph();
  const Logits logits(graph);
  const SampleSet used = samples.spread(kRescueSamples);
  Evaluator evaluator(used, graph_predictor(logits.substituted_in(graph), workers.threads), workers, kKeptOutputBytes);
  const auto loss_with = [&](const std::vector<RiskyGroup>& in_float) {
    const Graph quantized = apply_plan(graph, with_groups_in_float(analysis, plan, in_float));
    OffsetFreeLoss loss;
    evaluator.evaluate("checking the ranges", graph_predictor(logits.substituted_in(quantized), workers.threads),
                       {&loss});
    return loss.worst();
  };

  const double loss = loss_with({});
  if (loss <= kRuinousLoss) return false;
  std::vector<RiskyGroup> in_float = find_risky_groups(analysis, plan, used);
  if (in_float.empty()) return false;
  const double least_loss = loss_with(in_float);
  if (least_loss > kMostShareLeft * loss) return false;

  const double allowed_loss = std::max(kSoundLoss, kNearLeastLoss * least_loss);
  for (size_t index = in_float.size(); index > 0 && in_float.size() > 1; --index) {
    std::vector<RiskyGroup> fewer = in_float;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(index) - 1);
    if (loss_with(fewer) <= allowed_loss) in_float = std::move(fewer);
  }
  plan = with_groups_in_float(analysis, plan, in_float);
  return true;
}

}  // namespace omf
