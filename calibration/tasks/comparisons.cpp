#include "calibration/tasks/comparisons.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/metrics/metrics.h"
#include "support/edit_distance.h"

namespace omf {

int64_t count_edits(std::span<const int64_t> from, std::span<const int64_t> to) {
  return static_cast<int64_t>(edit_distance(from, to));
}

PointErrors compare_points(const std::vector<Keypoint>& found, const std::vector<std::optional<Keypoint>>& truth,
                           double diagonal) {
  constexpr double kTolerance = 0.05;  // About an eye's width on a face, and a hand's on a body.
  std::optional<Box> bounds;
  for (const auto& point : truth) {
    if (!point) continue;
    if (!bounds) bounds = Box{.left = point->x, .top = point->y, .right = point->x, .bottom = point->y};
    bounds = Box{.left = std::min(bounds->left, point->x),
                 .top = std::min(bounds->top, point->y),
                 .right = std::max(bounds->right, point->x),
                 .bottom = std::max(bounds->bottom, point->y)};
  }
  if (!bounds) return {};
  const double extent = std::hypot(bounds->right - bounds->left, bounds->bottom - bounds->top);
  const double tolerance = kTolerance * (extent > 0 ? extent : diagonal);

  PointErrors errors;
  for (size_t index = 0; index < truth.size(); ++index) {
    const auto& point = truth[index];
    if (!point) continue;
    const bool is_found = index < found.size();
    const double distance = is_found ? std::hypot(found[index].x - point->x, found[index].y - point->y) : diagonal;
    errors.points += 1;
    errors.close += is_found && distance <= tolerance ? 1 : 0;
    errors.distance += distance;
  }
  return errors;
}

void MaskOverlap::add(int64_t first_class, int64_t second_class) {
  // Numbers that no class can have share one place, so that a broken output takes no more memory than a sound one.
  const auto place_of = [&](int64_t number) {
    const size_t place = 2 * (number < 0 || number > UINT16_MAX ? UINT16_MAX + 1 : number);
    if (place >= counts_.size()) counts_.resize(place + 2);
    return place;
  };
  const size_t first = place_of(first_class);
  const size_t second = place_of(second_class);
  counts_[first + 1] += 1;
  counts_[first_class == second_class ? first : second + 1] += 1;
}

double MaskOverlap::mean_iou(size_t lowest_class) const {
  double sum = 0;
  double classes = 0;
  for (size_t place = 2 * lowest_class; place < counts_.size(); place += 2) {
    if (counts_[place + 1] == 0) continue;
    sum += counts_[place] / counts_[place + 1];
    classes += 1;
  }
  return classes == 0 ? 1 : sum / classes;
}

double cosine_of(std::span<const float> first, std::span<const float> second) {
  return first.size() == second.size() ? difference(first, second).cosine : 0;
}

double explained_share(double noise, double variation) {
  if (noise == 0) return 1;
  return noise < variation ? 1 - noise / variation : 0;
}

}  // namespace omf
