#pragma once

#include <vector>

#include "calibration/metrics/metric.h"

namespace omf {

/// An output's error by the position in a sequence, over all sequences that are that long.
struct ErrorCurve {
  size_t steps_per_point = 1;
  std::vector<double> rms, largest;  ///< One value for each point.
};

/// Shows whether an error builds up in a model's state. It measures one output.
class ErrorOverTime final : public Metric {
 public:
  explicit ErrorOverTime(size_t output) : output_(output) {}

  Workers::Merge observe(const Outcome& outcome) override;

  /// Empty unless a sequence has several steps.
  ErrorCurve result() const;

 private:
  /// Over the elements that are finite in both models. The fidelity reports the others.
  struct Errors {
    double elements = 0, squares = 0, largest = 0;
    void add(const Errors& other);
  };

  size_t output_;
  std::vector<Errors> by_position_;
};

}  // namespace omf
