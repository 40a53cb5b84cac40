#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "calibration/tasks/answer.h"

/// Comparisons that serve both for agreement with the reference and for metrics against labels.
namespace omf {

/// COCO's thresholds for two boxes to be the same object: 0.5, 0.55 and so on to 0.95.
constexpr int kIouThresholds = 10;
constexpr double iou_threshold(int index) { return 0.5 + index * ((0.95 - 0.5) / (kIouThresholds - 1)); }

/// The fewest insertions, deletions and replacements that turn one sequence into the other.
int64_t count_edits(std::span<const int64_t> from, std::span<const int64_t> to);

struct PointErrors {
  double points = 0;
  double close = 0;  ///< Those within a twentieth of the diagonal of the box around the true points.
  double distance = 0;
};

/// True points that are absent are not counted. Where they span no box, as a single point does, `diagonal` stands in.
PointErrors compare_points(const std::vector<Keypoint>& found, const std::vector<std::optional<Keypoint>>& truth,
                           double diagonal);

/// Per class, the cells that two masks share and the cells that either has.
class MaskOverlap {
 public:
  MaskOverlap() = default;
  explicit MaskOverlap(std::vector<double> counts) : counts_(std::move(counts)) {}

  void add(int64_t first_class, int64_t second_class);
  /// Over the classes from `lowest_class` on that occur at all. 1 if none does.
  double mean_iou(size_t lowest_class = 0) const;
  /// Counts of several pictures can be summed.
  const std::vector<double>& counts() const { return counts_; }

 private:
  std::vector<double> counts_;  ///< Intersection and union of class 0, then of class 1, and so on.
};

/// 0 if either is zero or not finite, unless they are equal.
double cosine_of(std::span<const float> first, std::span<const float> second);

/// The share of a variation that is left when `noise` is taken off, from 0 to 1: the coefficient of determination.
double explained_share(double noise, double variation);

}  // namespace omf
