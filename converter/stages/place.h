#pragma once

#include "calibration/statistics/statistics.h"
#include "converter/stages/open_samples.h"
#include "converter/stages/prepare.h"

/// Stage 3: each node is given to the NPU or the CPU, by the SoC's rules and by the values that the samples produce.
namespace omf {

struct PlacedShape {
  Graph graph;
  std::optional<Head> head;
  std::vector<OpenState> states;
  std::shared_ptr<const RangedShape> ranged;
  Statistics statistics;  ///< Of its float tensors. Empty unless placement or quantization needs them.
};

struct PlacedModel {
  std::vector<PlacedShape> shapes;
  size_t calibrated_index = 0;  ///< See OpenedSamples::calibrated_shape().
  bool used_reported_samples = false;

  const PlacedShape& calibrated() const { return shapes[calibrated_index]; }
};

/// `needs_ranges` asks for the statistics of the calibrated shape, whatever the SoC.
PlacedModel place_model(const PreparedModel& model, const OpenedSamples& samples, const Soc& soc,
                        const std::vector<std::string>& cpu_nodes, bool needs_ranges, const Host& host);

/// For INT8. A recurrent model's step that takes the CPU less time than the NPU needs to start goes to the CPU as a
/// whole. It is more accurate there too, since only the CPU has a scale per token, which sound of any loudness needs.
void keep_short_steps_on_cpu(PlacedModel& model, const Soc& soc);

/// As far as it can be done from the rules and the constants alone.
PlacedModel place_without_samples(const PreparedModel& model, const Soc& soc,
                                  const std::vector<std::string>& cpu_nodes);

}  // namespace omf
