#include "converter/diagnosis/unlabelled_evidence.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "converter/diagnosis/alternatives.h"

namespace omf {
namespace {

/// The probability of the best class. For logits, a softmax over the few best ones comes close to it.
double confidence(const Ranking& ranking) {
  constexpr double kRoundingOfSum = 1e-3;
  const std::vector<float>& scores = ranking.scores;
  if (scores.empty()) return 0;
  const bool are_probabilities =
      scores.back() >= 0 && std::accumulate(scores.begin(), scores.end(), 0.0) <= 1 + kRoundingOfSum;
  if (are_probabilities) return scores.front();
  double sum = 0;
  for (const float score : scores) sum += std::exp(static_cast<double>(score) - scores.front());
  return 1 / sum;
}

size_t count_found_again(const Detections& before, const Detections& after) {
  // The usual bar for calling two boxes the same object.
  constexpr double kLeastOverlap = 0.5;
  return std::ranges::count_if(before.objects, [&](const Detection& old) {
    return std::ranges::any_of(after.objects,
                               [&](const Detection& now) { return now.box.iou(old.box) >= kLeastOverlap; });
  });
}

bool only_swaps_channels(const Preprocessing& steps, const Preprocessing& given) {
  return steps.mean == given.mean && steps.deviation == given.deviation;
}

bool is_find(float probability) { return probability > 0.5F; }

/// A detector scores many places, of which few hold anything.
bool are_detector_scores(const std::vector<float>& probabilities) {
  constexpr ptrdiff_t kFewestPlacesPerFind = 4;
  return std::ranges::count_if(probabilities, is_find) * kFewestPlacesPerFind < std::ssize(probabilities);
}

}  // namespace

UnlabelledEvidence::UnlabelledEvidence(const Task& task, const TellingOutputs& outputs,
                                       const Preprocessing& alternative)
    : task_(task), outputs_(outputs) {
  const Preprocessing& given = task.model().preprocessing.value();
  // Pixels that are far too large make a detector see boxes everywhere, so a gentler alternative may rightly find
  // fewer, and other ones. It shows by finding something sure in more of the pictures.
  const bool is_gentler = amplifies(given, alternative);
  goes_by_confidence_ = task.kind() == TaskKind::kClassify || (task.kind() == TaskKind::kDetect && is_gentler);
  only_swaps_channels_ = only_swaps_channels(alternative, given);
}

/// How much the model has made of a sample, from 0 up.
double UnlabelledEvidence::strength_of(const Answer& answer) const {
  double strength = 0;
  if (const auto* classes = std::get_if<Classification>(&answer)) {
    for (const Ranking& row : classes->rows) strength += confidence(row) / static_cast<double>(classes->rows.size());
  } else if (const auto* detections = std::get_if<Detections>(&answer)) {
    for (const Detection& object : detections->objects) {
      const double score = std::clamp(object.score, 0.0F, 1.0F);
      strength = goes_by_confidence_ ? std::max(strength, score) : strength + score;
    }
  } else {
    strength = is_nothing(answer) ? 0 : 1;
  }
  return std::isfinite(strength) ? strength : 0;
}

const char* UnlabelledEvidence::figure_name() const {
  if (task_.kind() == TaskKind::kClassify) return "mean confidence";
  if (task_.kind() == TaskKind::kRegress) return "sum of scores above 0.5 per picture";
  if (task_.kind() != TaskKind::kDetect) return "share of pictures with a find";
  return goes_by_confidence_ ? "mean score of the best box" : "summed box score per picture";
}

bool UnlabelledEvidence::exists_for(const Task& task, const TellingOutputs& outputs, const Preprocessing& alternative) {
  const TaskKind kind = task.kind();
  if (kind == TaskKind::kRegress) {
    // It may be a detector without its head. More contrast makes its raw scores fire everywhere, so they can tell only
    // the order of the channels.
    return !outputs.probabilities.empty() && only_swaps_channels(alternative, task.model().preprocessing.value());
  }
  // Larger inputs give larger logits, which makes any classifier look surer.
  if (kind == TaskKind::kClassify) return !amplifies(alternative, task.model().preprocessing.value());
  return kind == TaskKind::kDetect || kind == TaskKind::kSegment || kind == TaskKind::kText;
}

void UnlabelledEvidence::Side::add(const Answer& answer, double strength) {
  strengths.push_back(strength);
  const auto* classes = std::get_if<Classification>(&answer);
  if (classes == nullptr) return;
  for (const Ranking& row : classes->rows) top_classes.insert(row.classes.front());
}

double UnlabelledEvidence::Side::mean() const {
  return std::accumulate(strengths.begin(), strengths.end(), 0.0) / static_cast<double>(strengths.size());
}

/// Each place with a high score counts as a box.
Workers::Merge UnlabelledEvidence::observe_raw_scores(const Outcome& outcome) {
  double given = 0;
  double alternative = 0;
  size_t found = 0;
  size_t found_again = 0;
  for (const size_t output : outputs_.probabilities) {
    const std::vector<float> before = outcome.reference[output].to_floats();
    const std::vector<float> after = outcome.candidate[output].to_floats();
    if (before.size() != after.size() || !are_detector_scores(before) || !are_detector_scores(after)) continue;
    for (size_t place = 0; place < before.size(); ++place) {
      if (is_find(after[place])) alternative += after[place];
      if (!is_find(before[place])) continue;
      given += before[place];
      ++found;
      if (is_find(after[place])) ++found_again;
    }
  }
  return [this, given, alternative, found, found_again] {
    given_.strengths.push_back(given);
    alternative_.strengths.push_back(alternative);
    boxes_ += found;
    boxes_found_again_ += found_again;
  };
}

Workers::Merge UnlabelledEvidence::observe(const Outcome& outcome) {
  if (task_.kind() == TaskKind::kRegress) return observe_raw_scores(outcome);
  return [this, before = task_.decode(std::span(outcome.reference).subspan(outputs_.first)),
          after = task_.decode(std::span(outcome.candidate).subspan(outputs_.first))] {
    given_.add(before, strength_of(before));
    alternative_.add(after, strength_of(after));
    if (const auto* detections = std::get_if<Detections>(&before)) {
      boxes_ += detections->objects.size();
      boxes_found_again_ += count_found_again(*detections, std::get<Detections>(after));
    }
  };
}

/// A paired test on the gain of each sample, taken relative to its strength so that one crowded picture does not
/// decide.
bool UnlabelledEvidence::gain_is_significant() const {
  // About one chance in a thousand, since several alternatives are tried.
  constexpr double kStandardErrors = 3;
  // With fewer, the standard error is itself a guess.
  constexpr size_t kFewestSamples = 8;
  if (given_.strengths.size() < kFewestSamples) return false;
  double sum = 0;
  double squares = 0;
  for (size_t sample = 0; sample < given_.strengths.size(); ++sample) {
    const auto [weaker, stronger] = std::minmax(given_.strengths[sample], alternative_.strengths[sample]);
    if (weaker == stronger) continue;
    const double gain = (alternative_.strengths[sample] - given_.strengths[sample]) / stronger;
    sum += gain;
    squares += gain * gain;
  }
  const auto count = static_cast<double>(given_.strengths.size());
  const double mean = sum / count;
  const double variance = std::max(0.0, squares - count * mean * mean) / (count - 1);
  return mean > kStandardErrors * std::sqrt(variance / count);
}

bool UnlabelledEvidence::alternative_is_plausible() const {
  constexpr double kLeastShareKept = 0.75;
  const auto keeps_most = [&](size_t kept, size_t all) {
    return static_cast<double>(kept) >= kLeastShareKept * static_cast<double>(all);
  };
  if (task_.kind() == TaskKind::kClassify)
    return keeps_most(alternative_.top_classes.size(), given_.top_classes.size());
  if (task_.kind() == TaskKind::kDetect || task_.kind() == TaskKind::kRegress)
    return goes_by_confidence_ || keeps_most(boxes_found_again_, boxes_);
  // More foreground or more text is not better as such. It only says something where there was none at all.
  return given_.mean() == 0;
}

/// How many times better the alternative has to do.
double UnlabelledEvidence::least_ratio() const {
  // The other channel order has the same contrast, so a sound model has no reason to gain from it at all.
  constexpr double kBetterInOtherOrder = 1.03;
  if (only_swaps_channels_) return kBetterInOtherOrder;
  // A little more contrast than in training can raise a sound model's scores by a few percent. The count of boxes moves
  // more than a confidence, as many lie near the threshold.
  constexpr double kClearlySurer = 1.1;
  constexpr double kClearlyMoreFound = 1.25;
  return goes_by_confidence_ ? kClearlySurer : kClearlyMoreFound;
}

PreprocessingEvidence UnlabelledEvidence::result() const {
  const bool is_large = alternative_.mean() > least_ratio() * given_.mean();
  return {.figure = figure_name(),
          .given = given_.mean(),
          .alternative = alternative_.mean(),
          .is_clear = is_large && gain_is_significant() && alternative_is_plausible()};
}

}  // namespace omf
