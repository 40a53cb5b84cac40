#include "calibration/metrics/error_over_time.h"

#include <algorithm>
#include <cmath>

namespace omf {

void ErrorOverTime::Errors::add(const Errors& other) {
  elements += other.elements;
  squares += other.squares;
  largest = std::max(largest, other.largest);
}

Workers::Merge ErrorOverTime::observe(const Outcome& outcome) {
  const std::optional<SequenceStep> step = outcome.samples.step(outcome.index);
  const Tensor& candidate = outcome.candidate[output_];
  const Tensor& reference = outcome.reference[output_];
  if (!step || candidate.shape() != reference.shape()) return [] {};

  const std::vector<float> actual = candidate.to_floats();
  const std::vector<float> expected = reference.to_floats();
  Errors errors;
  for (size_t index = 0; index < actual.size(); ++index) {
    const double error = std::fabs(static_cast<double>(actual[index]) - expected[index]);
    if (std::isfinite(error)) errors.add({.elements = 1, .squares = error * error, .largest = error});
  }
  return [this, errors, position = step->position] {
    if (position >= by_position_.size()) by_position_.resize(position + 1);
    by_position_[position].add(errors);
  };
}

ErrorCurve ErrorOverTime::result() const {
  constexpr size_t kMostPoints = 200;  // More would not show in a chart.
  const size_t steps = by_position_.size();
  if (steps < 2) return {};
  ErrorCurve curve{.steps_per_point = (steps + kMostPoints - 1) / kMostPoints};
  for (size_t first = 0; first < steps; first += curve.steps_per_point) {
    Errors point;
    for (size_t position = first; position < std::min(steps, first + curve.steps_per_point); ++position)
      point.add(by_position_[position]);
    curve.rms.push_back(std::sqrt(point.squares / std::max(point.elements, 1.0)));
    curve.largest.push_back(point.largest);
  }
  return curve;
}

}  // namespace omf
