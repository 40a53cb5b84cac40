#pragma once

#include <optional>

#include "calibration/metrics/metric.h"

namespace omf {

/// Finds the parts of an 8-bit output that its one scale wipes out. A detector that joins boxes of up to 640 pixels
/// with scores of up to 1 gets a step of 2.5, so every score becomes 0, while the cosine stays near 1.
class FlattenedOutput final : public Metric {
 public:
  FlattenedOutput(size_t output, const Port& port) : output_(output), name_(port.name), step_(port.scale) {}

  Workers::Merge observe(const Outcome& outcome) override;

  std::optional<std::string> warning() const;

 private:
  /// Per axis and index on it, the largest magnitude that the reference has there.
  using Peaks = std::vector<std::vector<float>>;

  static Peaks peaks_of(const Tensor& tensor);

  size_t output_;
  std::string name_;
  float step_;
  Peaks peaks_;
};

}  // namespace omf
