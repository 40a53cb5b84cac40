#include "converter/stages/place.h"

#include <algorithm>
#include <cmath>

#include "calibration/observations.h"
#include "calibration/recorded_state.h"
#include "optimizer/fp16/guard.h"
#include "optimizer/placement.h"
#include "quantizer/per_token.h"

namespace omf {
namespace {

/// The most telling samples that a shape has.
SampleSet samples_for_ranges(const ShapeSamples& samples, const PreparedShape& shape, const Host& host) {
  if (!samples.calibration.empty()) return samples.calibration;
  if (!samples.reported.empty()) return samples.reported;
  return with_recorded_state(stand_in_samples(shape.inputs), shape.graph, shape.states, host.workers);
}

PlacedShape placed_by_rules(const PreparedShape& prepared, const Soc& soc, const std::vector<std::string>& cpu_nodes) {
  PlacedShape shape{
      .graph = prepared.graph, .head = prepared.head, .states = prepared.states, .ranged = prepared.ranged};
  if (!shape.ranged) place_by_rules(shape.graph, soc, cpu_nodes);  // With ranges, all is on the CPU already.
  return shape;
}

/// As long as the arithmetic or the reading of the weights takes, at one byte each.
double int8_microseconds_on_cpu(const Graph& graph, const CostFigures& figures) {
  double products = 0;
  double weights = 0;
  for (const Node& node : graph.nodes) {
    const int64_t count = graph.multiply_accumulates(node);
    products += static_cast<double>(count);
    for (const ValueId id : node.inputs) {
      const bool is_weight = count > 0 && id != kAbsent && graph.constant(id) != nullptr;
      if (is_weight) weights += static_cast<double>(graph.type(id).elements());
    }
  }
  return std::max(products / figures.cpu_int8_gmac_s, weights / figures.cpu_memory_gb_s) / 1000;
}

}  // namespace

PlacedModel place_model(const PreparedModel& model, const OpenedSamples& samples, const Soc& soc,
                        const std::vector<std::string>& cpu_nodes, bool needs_ranges, const Host& host) {
  PlacedModel placed{.calibrated_index = samples.calibrated_shape()};
  for (size_t index = 0; index < model.shapes.size(); ++index) {
    PlacedShape shape = placed_by_rules(model.shapes[index], soc, cpu_nodes);
    const bool is_calibrated = needs_ranges && index == placed.calibrated_index;
    if (is_calibrated || (soc.half_precision && !shape.ranged)) {
      const SampleSet inputs = samples_for_ranges(samples.shapes[index], model.shapes[index], host);
      const bool has_separate_samples =
          samples.origin == SampleOrigin::kEvaluation && !samples.shapes[index].calibration.empty();
      placed.used_reported_samples |= !has_separate_samples && !samples.shapes[index].reported.empty();
      shape.statistics = collect_statistics(shape.graph, inputs, host.workers);
      keep_off_fp16(shape.graph, soc, observations_of(shape.graph, shape.statistics, !inputs.is_synthetic()));
    }
    placed.shapes.push_back(std::move(shape));
  }
  return placed;
}

void keep_short_steps_on_cpu(PlacedModel& model, const Soc& soc) {
  if (!soc.has_npu || !soc.cost) return;
  double longest = 0;  // All shapes share one plan.
  for (const PlacedShape& shape : model.shapes) {
    if (shape.states.empty() || !is_sequence_model(shape.graph)) return;
    longest = std::max(longest, int8_microseconds_on_cpu(shape.graph, *soc.cost));
  }
  if (longest >= soc.cost->launch_us) return;
  const Placement on_cpu = Placement::cpu_because(cat("a whole step takes an estimated ", std::llround(longest),
                                                      " us on the CPU, and the NPU ", std::llround(soc.cost->launch_us),
                                                      " us to start; --min-npu-share overrules this"));
  for (PlacedShape& shape : model.shapes) {
    for (Node& node : shape.graph.nodes) {
      if (node.placement.on_npu()) node.placement = on_cpu;
    }
  }
}

PlacedModel place_without_samples(const PreparedModel& model, const Soc& soc,
                                  const std::vector<std::string>& cpu_nodes) {
  PlacedModel placed;
  for (const PreparedShape& prepared : model.shapes) {
    PlacedShape shape = placed_by_rules(prepared, soc, cpu_nodes);
    keep_off_fp16(shape.graph, soc, {});
    placed.shapes.push_back(std::move(shape));
  }
  return placed;
}

}  // namespace omf
