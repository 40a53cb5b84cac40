#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "calibration/metrics/metric.h"
#include "calibration/metrics/predictor.h"

namespace omf {

/// Runs candidates and a reference on a set of samples, and shows their outputs to metrics. The recipe, the report and
/// `compare` all measure through it. No result depends on the number of threads.
class Evaluator {
 public:
  /// Up to `memory_bytes` of the reference's outputs are kept, which saves running it again for the next candidate.
  Evaluator(SampleSet samples, Predictor reference, Workers workers, int64_t memory_bytes = 0);

  const SampleSet& samples() const { return samples_; }

  /// The threads share the sequences, and each model runs one from its own state. `step` names the work where progress
  /// is shown.
  void evaluate(std::string_view step, const Predictor& candidate, const std::vector<Metric*>& metrics);

  /// A candidate that differs little from the reference, and so starts from tensors that the reference computed.
  struct Trial {
    /// Gets all that the reference gave for a sample: its outputs, and after them whatever the trials need.
    std::function<std::vector<Tensor>(const std::vector<Tensor>& reference)> run;
    Metric* metric = nullptr;  ///< One that no other trial has.
  };
  /// The threads share the trials, so that the tensors of only one sample are in memory at a time.
  void evaluate_trials(std::string_view step, const std::vector<Trial>& trials);

 private:
  bool knows(size_t index) const { return index < known_.size() && !known_[index].empty(); }
  void keep_if_room(size_t index, const std::vector<Tensor>& outputs);

  SampleSet samples_;
  Predictor reference_;  ///< Released once all its outputs are known.
  Workers workers_;
  int64_t free_bytes_;
  std::vector<std::vector<Tensor>> known_;  ///< Per sample.
};

}  // namespace omf
