#include "converter/stages/pack.h"

#include <algorithm>

#include "optimizer/placement.h"
#include "quantizer/equalize.h"
#include "quantizer/packing/bit_search.h"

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
  // Fitting takes samples through the graph side by side, which those of a model with state cannot go.
  const FittingSamples calibration(graph.states.empty() ? samples.shapes[model.calibrated_index].calibration
                                                        : SampleSet());
  if (searches) {
    const std::vector<PackableWeights> candidates = packable_weights(graph, [&](const Node& node) {
      const auto matches = [&](const std::string& pattern) { return matches_node(pattern, node); };
      return std::ranges::none_of(scheme.keep_float, matches) && !(has_integer_layers && node.placement.on_npu());
    });
    if (!has_integer_layers) {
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
    if (graph.states.empty())
      host.notice("4-bit weights were rounded to their nearest levels; with --calib they lose less");
    return;
  }
  planned.used_reported_samples |=
      samples.origin == SampleOrigin::kCalibration || samples.evaluation_repeats_calibration;
  if (!has_integer_layers) planned.report = {.method = "compensated rounding", .samples = calibration.size()};
}

}  // namespace omf
