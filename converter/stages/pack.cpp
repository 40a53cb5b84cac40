#include "converter/stages/pack.h"

#include <algorithm>

#include "optimizer/placement.h"
#include "quantizer/equalize.h"
#include "quantizer/packing/bit_search.h"
#include "quantizer/packing/group_rounding.h"

namespace omf {
namespace {

QuantPlan with_packing(QuantPlan plan, const Packing& packing) {
  for (const auto& [name, weights] : packing) {
    const auto layer = plan.layers.find(name);
    if (layer == plan.layers.end()) continue;
    layer->second = LayerPlan::in_float("its weights are packed to meet --max-memory", NumberFormat::fp32());
  }
  plan.compression.packing = packing;
  return plan;
}

/// A layer that leaves INT8 needs its input and result in float, and the arena grows to hold the largest such pair.
/// This drops the layers with the largest, as far as they would add more than their packed weights save.
void drop_layers_that_grow_the_arena(const Graph& graph, std::vector<PackableWeights>& candidates) {
  const auto activations = [&](const Node& node) {
    return node.is_layer() ? graph.type(node.inputs[Layer::kInput]).elements() + graph.type(node.output()).elements()
                           : 0;
  };
  const auto bytes_in_float = [&](const PackableWeights& weights) {
    return int64_t{sizeof(float)} * activations(graph.nodes[weights.readers.front()]);
  };
  int64_t int8_arena = 0;
  for (const Node& node : graph.nodes) int8_arena = std::max(int8_arena, activations(node));

  std::ranges::stable_sort(candidates, {}, bytes_in_float);
  int64_t saved = 0;
  int64_t best_gain = 0;
  size_t best_count = 0;
  for (size_t index = 0; index < candidates.size(); ++index) {
    const Tensor& values = candidates[index].values;
    saved += std::max<int64_t>(0, values.elements() - packed_type(values.shape(), PackedFormat::coarse_int4()).bytes());
    const int64_t gain = saved - std::max<int64_t>(0, bytes_in_float(candidates[index]) - int8_arena);
    if (gain > best_gain) {
      best_gain = gain;
      best_count = index + 1;
    }
  }
  candidates.resize(best_count);
}

}  // namespace

void plan_packing(const ConvertOptions& options, const QuantScheme& scheme, const PlacedModel& model,
                  const OpenedSamples& samples, const ExcessOfPlan& excess_of, const Host& host,
                  PlannedQuantization& planned) {
  const bool has_integer_layers = scheme.mode == QuantMode::kInt8;
  Packing packing = planned.plan.compression.packing;
  const bool searches = has_integer_layers ? options.check.gates.max_memory && options.quant_params.empty()
                                           : scheme.has_integer_weights() && packing.empty();
  if (!searches && packing.empty()) return;

  const Graph graph = equalize(model.calibrated().graph, planned.plan.gains);
  const FittingSamples calibration(samples.shapes[model.calibrated_index].calibration);
  if (searches) {
    std::vector<PackableWeights> candidates = packable_weights(graph, [&](const Node& node) {
      const auto matches = [&](const std::string& pattern) { return matches_node(pattern, node); };
      return std::ranges::none_of(scheme.keep_float, matches) && !(has_integer_layers && node.placement.on_npu());
    });
    if (has_integer_layers) {
      drop_layers_that_grow_the_arena(graph, candidates);
    } else {
      const PackedFormat format = scheme.mode == QuantMode::kWeightInt4 ? PackedFormat::int4() : PackedFormat::int8();
      for (const PackableWeights& weights : candidates) set_format(packing, graph, weights, format);
    }
    const auto excess_bytes = [&](const Packing& tried) { return excess_of(with_packing(planned.plan, tried)); };
    pack_to_fit(graph, packing, candidates, excess_bytes, calibration, host.workers);
  } else {
    with_context(options.quant_params, [&] { fit_packing(graph, packing, calibration, host.workers); });
  }
  planned.plan = with_packing(std::move(planned.plan), packing);

  const auto is_fitted = [](const auto& entry) { return entry.second.format != PackedFormat::int8(); };
  if (std::ranges::none_of(packing, is_fitted)) return;
  if (calibration.empty()) {
    host.notice("4-bit weights were rounded to their nearest levels; with --calib they lose less");
    return;
  }
  planned.used_reported_samples |=
      samples.origin == SampleOrigin::kCalibration || samples.evaluation_repeats_calibration;
  if (!has_integer_layers) planned.report = {.method = "compensated rounding", .samples = calibration.size()};
}

}  // namespace omf
