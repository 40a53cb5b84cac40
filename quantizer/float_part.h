#pragma once

#include "calibration/samples/samples.h"
#include "optimizer/graph.h"

namespace omf {

/// Whether some layer still has float32 weights.
bool has_float_layers(const Graph& graph);

/// The layers that a partly quantized model has left in float, with what lies between and behind them, as a float model
/// of its own. Its nodes and inputs have the names that they have in the whole, so a plan for it fits the whole too.
class FloatPart {
 public:
  explicit FloatPart(const Graph& whole);

  const Graph& graph() const { return part_; }
  /// What reaches the part when the whole runs on these samples. It is computed whenever a sample is loaded.
  SampleSet inputs_from(const SampleSet& samples) const;
  /// The names of the part's inputs that the rest of the model computes.
  std::vector<std::string> inner_inputs() const;

 private:
  Graph part_;
  Graph feeder_;  ///< From the inputs of the whole to those of the part.
};

}  // namespace omf
