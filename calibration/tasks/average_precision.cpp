#include "calibration/tasks/average_precision.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>

#include "calibration/tasks/comparisons.h"

namespace omf {
namespace {

constexpr size_t kMostDetections = 100;
constexpr int kRecallLevels = 101;

struct BoxesOfClass {
  std::vector<Detection> detections;
  std::vector<Box> objects, crowds;
};

/// Each detection in turn, best first, takes the free object that it overlaps most.
AveragePrecision::ClassMatches match_class(BoxesOfClass boxes) {
  std::ranges::stable_sort(boxes.detections, std::greater(), &Detection::score);
  boxes.detections.resize(std::min(boxes.detections.size(), kMostDetections));
  AveragePrecision::ClassMatches matches{.true_boxes = std::ssize(boxes.objects)};
  std::vector<std::vector<bool>> is_taken(kIouThresholds, std::vector<bool>(boxes.objects.size()));
  for (const Detection& detection : boxes.detections) {
    std::vector<double> ious;
    ious.reserve(boxes.objects.size());
    for (const Box& object : boxes.objects) ious.push_back(detection.box.iou(object));
    double share_in_crowd = 0;
    for (const Box& crowd : boxes.crowds) {
      const double shared = detection.box.intersection(crowd);
      if (shared > 0) share_in_crowd = std::max(share_in_crowd, shared / detection.box.area());
    }

    auto& found = matches.found.emplace_back();
    found.score = detection.score;
    for (int threshold = 0; threshold < kIouThresholds; ++threshold) {
      std::optional<size_t> best;
      for (size_t object = 0; object < ious.size(); ++object) {
        const double least = best ? ious[*best] : iou_threshold(threshold);
        if (!is_taken[threshold][object] && ious[object] >= least) best = object;
      }
      if (best) {
        is_taken[threshold][*best] = true;
        found.is_hit |= 1U << threshold;
      } else if (share_in_crowd >= iou_threshold(threshold)) {
        found.is_in_crowd |= 1U << threshold;
      }
    }
  }
  return matches;
}

}  // namespace

AveragePrecision::PictureMatches AveragePrecision::match(const std::vector<Detection>& detections,
                                                         const std::vector<LabelledBox>& truth) {
  std::map<int64_t, BoxesOfClass> by_class;
  for (const Detection& detection : detections) by_class[detection.class_index].detections.push_back(detection);
  for (const LabelledBox& label : truth) {
    BoxesOfClass& boxes = by_class[label.class_index];
    (label.is_crowd ? boxes.crowds : boxes.objects).push_back(label.box);
  }
  PictureMatches matches;
  for (auto& [class_index, boxes] : by_class) matches[class_index] = match_class(std::move(boxes));
  return matches;
}

AveragePrecision::AveragePrecision(const std::vector<PictureMatches>& pictures) {
  for (size_t picture = 0; picture < pictures.size(); ++picture) {
    for (const auto& [class_index, matches] : pictures[picture]) {
      ClassRecord& record = classes_[class_index];
      record.true_boxes.emplace_back(picture, matches.true_boxes);
      for (const ClassMatches::Found& found : matches.found) record.found.emplace_back(picture, found);
    }
  }
  for (auto& [class_index, record] : classes_)
    std::ranges::stable_sort(record.found, std::greater(), [](const auto& entry) { return entry.second.score; });
}

/// The mean, over the levels of recall, of the best precision at that recall or above.
double AveragePrecision::precision_of(const ClassRecord& record, std::span<const int> counts, double true_boxes,
                                      int threshold) {
  struct CurvePoint {
    double recall, precision;
  };
  std::vector<CurvePoint> curve;
  double hits = 0;
  double tries = 0;
  for (const auto& [picture, found] : record.found) {
    if (counts[picture] == 0 || (found.is_in_crowd >> threshold & 1) != 0) continue;
    tries += counts[picture];
    if ((found.is_hit >> threshold & 1) == 0) continue;
    hits += counts[picture];
    curve.push_back({.recall = hits / true_boxes, .precision = hits / tries});
  }
  double sum = 0;
  double best = 0;
  for (int level = kRecallLevels - 1; level >= 0; --level) {
    const double recall = level * (1.0 / (kRecallLevels - 1));
    for (; !curve.empty() && curve.back().recall >= recall; curve.pop_back())
      best = std::max(best, curve.back().precision);
    sum += best;
  }
  return sum / kRecallLevels;
}

AveragePrecision::Result AveragePrecision::result(std::span<const int> counts) const {
  Result sums;
  double classes = 0;
  for (const auto& [class_index, record] : classes_) {
    double true_boxes = 0;
    for (const auto& [picture, boxes] : record.true_boxes) true_boxes += static_cast<double>(counts[picture] * boxes);
    if (true_boxes == 0) continue;
    classes += 1;
    for (int threshold = 0; threshold < kIouThresholds; ++threshold) {
      const double precision = precision_of(record, counts, true_boxes, threshold);
      sums.map += precision;
      if (threshold == 0) sums.map50 += precision;
    }
  }
  if (classes == 0) classes = std::numeric_limits<double>::quiet_NaN();
  return {.map = sums.map / (classes * kIouThresholds), .map50 = sums.map50 / classes};
}

}  // namespace omf
