#include "converter/stages/place.h"

#include "calibration/observations.h"
#include "calibration/recorded_state.h"
#include "optimizer/fp16/guard.h"
#include "optimizer/placement.h"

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
