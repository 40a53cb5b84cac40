#include "quantizer/analysis.h"

#include "calibration/runner.h"
#include "optimizer/placement.h"
#include "quantizer/layer_noise.h"
#include "quantizer/weights.h"

namespace omf {
namespace {

/// Why no 8-bit scale can serve a layer's input, if that is so.
std::string guard_on(const Graph& graph, const Node& layer, const TensorStats* input, const TensorPlan* tensor) {
  constexpr double kMostNoise = 0.25;
  if (input == nullptr) return "its input is constant or empty";
  if (tensor == nullptr) return "its input is not finite on the samples";
  if (input->range().width() == 0) return "its input is zero on every sample";
  const bool per_channel = std::ssize(input->low) == graph.geometry(layer).in_channels;
  if (per_channel && LayerNoise(graph, layer, *input).share({}, encoding_for(tensor->range).scale()) > kMostNoise) {
    return "its input mixes ranges that are too far apart for one scale";
  }
  return "";
}

template <class Map>
const typename Map::mapped_type* find(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

}  // namespace

std::string Constraints::against_int8(const Node& layer) const {
  for (const std::string& pattern : keep_float) {
    if (matches_node(pattern, layer)) return "--keep-float " + pattern;
  }
  return soc.allows_int8(layer) ? "" : cat(soc.name, " has no INT8 ", name_of(layer.op));
}

Analysis::Analysis(const Graph& original, const Statistics& original_statistics, Equalization how_much, const Soc& soc)
    : gains(choose_gains(original, original_statistics, how_much, soc.gain_after_activation)) {
  graph = equalize(original, gains);
  statistics = with_gains(original_statistics, gains);
  sites = find_sites(graph, statistics);
}

void Analysis::count_values(const SampleSet& samples, const Workers& workers) {
  std::map<ValueId, size_t> targets;
  histograms.clear();
  for (const Site& site : sites) {
    for (const ValueId source : site.sources) {
      if (site.matters()) targets[source] = histograms.size();
    }
    histograms.emplace_back(site.observed, site.matters() ? Histogram::kCalibrationBins : 0);
  }
  fill_histograms(graph, samples, targets, histograms, workers);
}

QuantPlan Analysis::plan(RangeRule rule, const Constraints& constraints) const {
  constexpr double kMostPerTensorNoise = 0.05;
  QuantPlan result{.gains = gains, .stores_tensors = constraints.soc.int8_between_layers};
  for (size_t site = 0; site < sites.size(); ++site) {
    if (sites[site].matters()) set_range(result, sites[site], range(site, rule), name_of(rule));
  }
  const std::vector<std::string> names = tensor_names(graph);
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    const std::string& input = names[node.inputs[Layer::kInput]];
    std::string reason = constraints.against_int8(node);
    if (reason.empty()) reason = guard_on(graph, node, find(statistics, input), find(result.tensors, input));
    const bool per_tensor = constraints.soc.needs_per_tensor_weights(node);
    if (reason.empty() && per_tensor &&
        per_tensor_noise(*graph.constant(node.inputs[Layer::kWeights])) > kMostPerTensorNoise) {
      reason = cat("its channels are too far apart for the one weight scale that ", constraints.soc.name, " allows");
    }
    result.layers[node.name] = {.per_tensor = per_tensor};
    if (!reason.empty()) result.keep_float(node.name, reason, kHalfBits);
  }
  decide_storage(result, sites);
  return result;
}

float input_scale(const QuantPlan& plan, const Node& layer, const std::vector<std::string>& names) {
  const TensorPlan* input = find(plan.tensors, names[layer.inputs[Layer::kInput]]);
  return input != nullptr && plan.layers.at(layer.name).int8 ? encoding_for(input->range).scale() : 0;
}

void round_remaining_weights(const Graph& graph, QuantPlan& plan) {
  const std::vector<std::string> names = tensor_names(graph);
  for (const Node& node : graph.nodes) {
    if (!node.is_layer() || !plan.layers.contains(node.name) || plan.layers[node.name].weights) continue;
    LayerPlan& layer = plan.layers[node.name];
    layer.weights =
        round_weights(*graph.constant(node.inputs[Layer::kWeights]), *graph.constant(node.inputs[Layer::kBias]),
                      input_scale(plan, node, names), layer.weight_bits, layer.per_tensor);
  }
}

}  // namespace omf
