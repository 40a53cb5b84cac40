#pragma once

#include <map>
#include <optional>
#include <vector>

#include "calibration/runner.h"
#include "calibration/statistics/statistics.h"
#include "quantizer/sensitivity/backward_pass.h"

/// A patch is the vector of inputs that one pixel of a layer's result is computed from: all channels of its first tap,
/// then of the next.
namespace omf {

enum class PatchChoice : uint8_t {
  kEvenly,
  /// By how much an error in that pixel would change the outputs. That is often most where the input is faint, such as
  /// on pale text, and an even draw is ruled by the strong parts.
  kBySensitivity,
};

/// Some patches of one layer on one sample.
struct DrawnPatches {
  std::vector<float> values;  ///< One patch after the other.
  double weight = 1;          ///< Of each, beside those of other samples.
  double repeats = 1;         ///< How often a patch is among them, on average over the patches.
};

/// Runs a float graph on samples, and draws patches of its layers. The same sample gives the same patches.
class PatchDrawer {
 public:
  /// `graph` and `samples` must outlive this. No layer may be transposed.
  PatchDrawer(const Graph& graph, std::vector<const Node*> layers, const SampleSet& samples, PatchChoice choice,
              const Workers& workers);

  /// Per layer.
  std::vector<DrawnPatches> draw(size_t sample, int thread);

 private:
  /// Per layer, how much each pixel of its result matters. Empty where they count alike.
  using Importances = std::vector<std::vector<double>>;

  std::vector<DrawnPatches> draw_by_sensitivity(size_t sample, int thread);
  void draw_from(ValueId id, const uint8_t* data, size_t sample, const Importances& importances,
                 std::vector<DrawnPatches>& drawn) const;

  const Graph& graph_;
  std::vector<const Node*> layers_;
  const SampleSet& samples_;
  std::map<ValueId, std::vector<size_t>> layers_reading_;
  std::optional<GraphRunner> forward_;  ///< For an even draw. The other members are for one by sensitivity.
  std::optional<BackwardPass> backward_;
  std::map<std::string, size_t> layer_numbers_;
  std::vector<std::vector<float>> weight_steps_;  ///< Per layer and output channel.
  std::map<ValueId, TensorStats> usual_outputs_;
};

}  // namespace omf
