#include "quantizer/analysis.h"

#include <map>

#include "quantizer/equalize.h"
#include "quantizer/guards.h"

namespace omf {

Analysis::Analysis(const Graph& original, const Statistics& statistics, ChannelGains gains)
    : original_statistics_(statistics),
      gains_(std::move(gains)),
      graph_(equalize(original, gains_)),
      statistics_(with_gains(statistics, gains_)),
      groups_(find_groups(graph_, statistics_)) {}

void Analysis::fill_histograms(const FittingSamples& samples, const Workers& workers) {
  std::map<ValueId, size_t> targets;
  histograms_.clear();
  for (size_t index = 0; index < groups_.size(); ++index) {
    const QuantizationGroup& group = groups_[index];
    histograms_.emplace_back(group.observed, group.needs_range() ? Histogram::kCalibrationBins : 0);
    if (!group.needs_range()) continue;
    for (const ValueId source : group.sources) targets[source] = index;
  }
  omf::fill_histograms(graph_, samples, targets, histograms_, workers);
}

Range Analysis::range(size_t group, RangeRule rule) const {
  if (rule == RangeRule::kMinMax) return groups_[group].observed;
  ensure(group < histograms_.size(), "the range rule ", name_of(rule), " needs histograms");
  return choose_range(histograms_[group], rule);
}

QuantPlan Analysis::plan(RangeRule rule, const Constraints& constraints) const {
  std::vector<Range> ranges(groups_.size());
  for (size_t index = 0; index < groups_.size(); ++index) {
    if (groups_[index].needs_range()) ranges[index] = range(index, rule);
  }
  return plan(ranges, name_of(rule), constraints);
}

QuantPlan Analysis::plan(const std::vector<Range>& ranges, const std::string& rule, const Constraints& constraints,
                         const std::set<std::string>& harmless) const {
  const Soc& soc = constraints.soc;
  QuantPlan result{.gains = gains_};
  for (size_t index = 0; index < groups_.size(); ++index) {
    const QuantizationGroup& group = groups_[index];
    if (!group.needs_range()) continue;
    set_range(result, group, ranges[index], rule);
    set_quantized_by_producers(result, group, group.producers_may_quantize && soc.int8_between_layers);
  }

  const std::vector<std::string> names = tensor_names(graph_);
  for (const Node& node : graph_.nodes) {
    if (!node.is_layer()) continue;
    std::optional<std::string> reason = constraints.float_reason(graph_, node);
    if (!reason) {
      reason = input_float_reason(graph_, node, names[node.inputs[Layer::kInput]], statistics_, result,
                                  harmless.contains(node.name));
    }
    if (reason) {
      result.layers[node.name] = LayerPlan::in_float(
          *reason, NumberFormat::fp16(), constraints.rule_out_int8(node) ? FloatCause::kRuledOut : FloatCause::kGuard);
    } else {
      result.layers[node.name] = {.per_tensor_weights = soc.needs_per_tensor_weights(node)};
    }
  }
  keep_epsilons_in_float(graph_, result);
  feed_float_layers_in_float(result, groups_);
  return result;
}

}  // namespace omf
