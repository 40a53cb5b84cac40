#pragma once

#include <optional>

#include "calibration/metrics/fidelity.h"
#include "calibration/metrics/metric.h"

namespace omf {

/// Finds the parts of an 8-bit output that its one scale wipes out. A detector that joins boxes of up to 640 pixels
/// with scores of up to 1 gets a step of 2.5, so every score becomes 0, while the cosine stays near 1.
class FlattenedOutput final : public Metric {
 public:
  FlattenedOutput(size_t output, const Port& port) : output_(output), name_(port.name), step_(port.scale) {}

  Workers::Merge observe(const Outcome& outcome) override;

  size_t output() const { return output_; }
  std::optional<std::string> warning() const;
  /// Set only if the flattened entries are plainly another quantity than the rest, and not just the quiet ones.
  std::optional<Fidelity> fidelity() const;

 private:
  struct Part {
    size_t axis = 0, entries = 0;
    bool stands_apart = false;
  };

  std::optional<Part> flattened_part() const;
  std::string describe(const Part& part) const;

  /// Per axis and index on it, the largest magnitude that the reference has there.
  using Peaks = std::vector<std::vector<float>>;

  static Peaks peaks_of(const Tensor& tensor);

  size_t output_;
  std::string name_;
  float step_;
  Peaks peaks_;
};

}  // namespace omf
