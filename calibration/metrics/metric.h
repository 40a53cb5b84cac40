#pragma once

#include <vector>

#include "calibration/samples/samples.h"
#include "support/workers.h"

namespace omf {

/// What two models gave for one sample: the candidate that is being measured, and the reference that it should match.
struct Outcome {
  const SampleSet& samples;
  size_t index;  ///< In `samples`.
  const std::vector<Tensor>& candidate;
  /// Its outputs in the same order, which other tensors may follow.
  const std::vector<Tensor>& reference;
};

/// One way to compare a candidate with a reference over many samples. Each kind offers its results in its own terms.
class Metric {
 public:
  virtual ~Metric() = default;

  /// Works out what one sample contributes, and returns the step that adds it to the results. Many threads observe at
  /// once, so this must change nothing. The steps run one at a time and in the order of the samples, after `outcome` is
  /// gone, so sums do not depend on the number of threads.
  virtual Workers::Merge observe(const Outcome& outcome) = 0;
};

}  // namespace omf
