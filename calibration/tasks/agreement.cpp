#include "calibration/tasks/agreement.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "calibration/metrics/metrics.h"
#include "calibration/tasks/comparisons.h"

namespace omf {
namespace {

using Tally = Agreement::Tally;

/// For answers of one part per row or score. A part that only one of them has is a disagreement.
template <class IsSame>
Tally tally_parts(size_t candidate_parts, size_t reference_parts, const IsSame& is_same) {
  Tally tally{.total = static_cast<double>(std::max(candidate_parts, reference_parts))};
  for (size_t part = 0; part < std::min(candidate_parts, reference_parts); ++part) tally.same += is_same(part) ? 1 : 0;
  return tally;
}

Tally tally_classes(const Classification& candidate, const Classification& reference) {
  return tally_parts(candidate.rows.size(), reference.rows.size(), [&](size_t row) {
    return candidate.rows[row].classes.front() == reference.rows[row].classes.front();
  });
}

Tally tally_decisions(const Decision& candidate, const Decision& reference) {
  return tally_parts(candidate.scores.size(), reference.scores.size(),
                     [&](size_t index) { return candidate.is_yes(index) == reference.is_yes(index); });
}

/// Summed over samples, this gives F1: twice the matches over the boxes of both.
Tally tally_boxes(const std::vector<Detection>& candidate, const std::vector<Detection>& reference) {
  struct Overlap {
    double iou;
    size_t found, wanted;
  };
  std::vector<Overlap> overlaps;
  for (size_t found = 0; found < candidate.size(); ++found) {
    for (size_t wanted = 0; wanted < reference.size(); ++wanted) {
      if (candidate[found].class_index != reference[wanted].class_index) continue;
      const Box& box = candidate[found].box;
      // Clipping to the picture can leave a box without area, which would not even overlap itself.
      const double iou = box == reference[wanted].box ? 1 : box.iou(reference[wanted].box);
      if (iou >= iou_threshold(0)) overlaps.push_back({.iou = iou, .found = found, .wanted = wanted});
    }
  }
  std::ranges::stable_sort(overlaps, std::greater(), &Overlap::iou);

  std::vector<bool> found_is_matched(candidate.size());
  std::vector<bool> wanted_is_matched(reference.size());
  double matches = 0;
  for (const Overlap& overlap : overlaps) {
    if (found_is_matched[overlap.found] || wanted_is_matched[overlap.wanted]) continue;
    found_is_matched[overlap.found] = true;
    wanted_is_matched[overlap.wanted] = true;
    for (int index = 0; index < kIouThresholds; ++index) matches += overlap.iou >= iou_threshold(index) ? 1 : 0;
  }
  return {.same = 2 * matches / kIouThresholds, .total = static_cast<double>(candidate.size() + reference.size())};
}

Tally tally_points(const Keypoints& candidate, const Keypoints& reference, PictureSize picture) {
  std::vector<std::optional<Keypoint>> confident;
  confident.reserve(reference.points.size());
  for (const Keypoint& point : reference.points)
    confident.push_back(point.is_confident ? std::optional(point) : std::nullopt);
  const PointErrors errors = compare_points(candidate.points, confident, std::hypot(picture.width, picture.height));
  return {.same = errors.close, .total = errors.points};
}

Tally tally_masks(const ClassMask& candidate, const ClassMask& reference) {
  if (candidate.classes.size() != reference.classes.size()) return {.same = 0, .total = 1};
  MaskOverlap overlap;
  for (size_t cell = 0; cell < reference.classes.size(); ++cell)
    overlap.add(candidate.classes[cell], reference.classes[cell]);
  return {.same = overlap.mean_iou(reference.is_binary ? 1 : 0), .total = 1};
}

Tally tally_symbols(const Reading& candidate, const Reading& reference) {
  const auto longer = static_cast<double>(std::max(candidate.symbols.size(), reference.symbols.size()));
  return {.same = longer - static_cast<double>(count_edits(candidate.symbols, reference.symbols)), .total = longer};
}

double share_of_tally(const Tally& tally) { return explained_share(tally.total - tally.same, tally.total); }

}  // namespace

Workers::Merge Agreement::observe(const Answer& candidate, const Answer& reference, bool is_valid) {
  Observed sample{.is_valid = is_valid};
  std::vector<float> values;
  switch (kind_) {
    case TaskKind::kClassify:
      sample.tally = tally_classes(std::get<Classification>(candidate), std::get<Classification>(reference));
      break;
    case TaskKind::kDetect:
      sample.tally = tally_boxes(std::get<Detections>(candidate).objects, std::get<Detections>(reference).objects);
      break;
    case TaskKind::kKeypoints:
      sample.tally = tally_points(std::get<Keypoints>(candidate), std::get<Keypoints>(reference), picture_);
      break;
    case TaskKind::kSegment:
      sample.tally = tally_masks(std::get<ClassMask>(candidate), std::get<ClassMask>(reference));
      break;
    case TaskKind::kDecide:
      sample.tally = tally_decisions(std::get<Decision>(candidate), std::get<Decision>(reference));
      break;
    case TaskKind::kText:
      sample.tally = tally_symbols(std::get<Reading>(candidate), std::get<Reading>(reference));
      break;
    case TaskKind::kEmbed:
      sample.candidate = std::get<Embedding>(candidate).values;
      values = sample.reference = std::get<Embedding>(reference).values;
      break;
    case TaskKind::kRegress: {
      std::vector<float> found = std::get<Regression>(candidate).values;
      values = std::get<Regression>(reference).values;
      clear_masked(found, values);
      sample.is_valid &= found.size() == values.size();
      for (size_t index = 0; sample.is_valid && index < values.size(); ++index) {
        const double wanted = values[index];
        if (std::isfinite(wanted)) sample.signal += wanted * wanted;
        if (found[index] != wanted) sample.noise += (found[index] - wanted) * (found[index] - wanted);
      }
      break;
    }
  }
  return [this, observed = std::move(sample), reference_values = std::move(values)] {
    samples_.push_back(observed);
    spread_.add(reference_values);
  };
}

Tally Agreement::tally_embedding(const Observed& sample) const {
  std::vector<float> candidate = sample.candidate;
  std::vector<float> reference = sample.reference;
  if (samples_.size() >= kLeastForAMean && spread_.total_variance() > 0 && candidate.size() == reference.size()) {
    for (size_t index = 0; index < reference.size(); ++index) {
      candidate[index] -= static_cast<float>(spread_.means()[index]);
      reference[index] -= static_cast<float>(spread_.means()[index]);
    }
  }
  return {.same = std::max(0.0, cosine_of(candidate, reference)), .total = 1};
}

std::vector<Tally> Agreement::tallies() const {
  std::vector<Tally> tallies;
  tallies.reserve(samples_.size());
  for (const Observed& sample : samples_) {
    Tally tally = sample.tally;
    if (kind_ == TaskKind::kEmbed) tally = tally_embedding(sample);
    if (kind_ == TaskKind::kRegress) {
      // Values that do not vary are judged by their size. The floor keeps rounding from counting as a variation.
      constexpr double kLeastVariation = 1e-10;
      const double variance = spread_.total_variance();
      tally.total = variance > 0 ? std::max(variance, kLeastVariation * sample.signal) : sample.signal;
      tally.same = tally.total - sample.noise;
    }
    if (!sample.is_valid) tally = {.same = 0, .total = tally.total > 0 ? tally.total : 1};
    tallies.push_back(tally);
  }
  return tallies;
}

Figure Agreement::overall() const {
  const std::vector<Tally> all = tallies();
  const auto sum = [&](std::span<const int> counts) {
    Tally summed;
    for (size_t index = 0; index < all.size(); ++index) {
      if (counts[index] == 0) continue;  // Zero times an infinite error would be NaN.
      summed.same += counts[index] * all[index].same;
      summed.total += counts[index] * all[index].total;
    }
    return summed;
  };
  const Tally whole = sum(std::vector<int>(all.size(), 1));
  if (kind_ == TaskKind::kClassify || kind_ == TaskKind::kDecide) {
    // The rows of one sample may be copies of each other, so the samples are the trials.
    const auto samples = static_cast<double>(all.size());
    Figure figure = share_of(share_of_tally(whole) * samples, samples);
    if (whole.total > 0) figure.value = whole.same / whole.total;
    return figure;
  }
  return bootstrap(all.size(), [&](std::span<const int> counts) { return std::vector{share_of_tally(sum(counts))}; })
      .front();
}

std::vector<double> Agreement::per_sample() const {
  std::vector<double> shares;
  shares.reserve(samples_.size());
  for (const Tally& tally : tallies()) shares.push_back(share_of_tally(tally));
  return shares;
}

}  // namespace omf
