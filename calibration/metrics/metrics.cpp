#include "calibration/metrics/metrics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "format/error.h"

namespace omf {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

}  // namespace

Difference difference(std::span<const float> actual, std::span<const float> reference) {
  Difference result;
  double dot = 0;
  double own_energy = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    const double a = actual[index];
    const double b = reference[index];
    if (a == b && std::isinf(a)) continue;
    dot += a * b;
    own_energy += a * a;
    result.signal += b * b;
    const bool are_alike = a == b || (std::isnan(a) && std::isnan(b));
    const double error = are_alike ? 0 : std::fabs(a - b);
    result.noise += error * error;
    result.largest = std::max(result.largest, error);
  }
  if (std::isnan(result.noise)) result.noise = result.largest = kUnbounded;
  const double norms = std::sqrt(own_energy) * std::sqrt(result.signal);
  if (result.noise != 0) result.cosine = std::isfinite(norms) && norms > 0 ? std::min(1.0, dot / norms) : 0;
  return result;
}

Difference difference(const Tensor& actual, const Tensor& reference) {
  if (actual.shape() != reference.shape()) return {.cosine = 0, .noise = kUnbounded, .largest = kUnbounded};
  // Plain FP32 is not copied.
  const auto plain = [](const Tensor& tensor) {
    return tensor.type().is_real() ? tensor.decoded() : Tensor::of_floats(tensor.shape(), tensor.to_floats());
  };
  const Tensor first = plain(actual);
  const Tensor second = plain(reference);
  return difference(std::span(first.data<float>(), first.elements()),
                    std::span(second.data<float>(), second.elements()));
}

void clear_masked(std::span<float> actual, std::span<float> reference) {
  constexpr float kHighestMask = -1e4F;  // BERT's.
  constexpr float kLeastGap = 100;       // A mask stands far from all other values, which an offset does not.
  if (reference.empty() || actual.size() != reference.size()) return;
  const float mask = std::ranges::min(reference);
  if (!std::isfinite(mask) || mask > kHighestMask || std::ranges::max(reference) == mask) return;
  if (std::ranges::any_of(reference, [&](float value) { return value != mask && value < mask / kLeastGap; })) return;
  for (size_t index = 0; index < reference.size(); ++index) {
    if (reference[index] == mask && actual[index] == mask) actual[index] = reference[index] = 0;
  }
}

double decibels(double signal, double noise) {
  constexpr double kBound = 200;
  if (noise == 0) return kBound;
  const double ratio = 10 * std::log10(signal / noise);
  return std::isnan(ratio) ? -kBound : std::clamp(ratio, -kBound, kBound);
}

bool holds_class_scores(const TensorType& type) {
  if (!holds_floats(type) || type.rank() < 2) return false;
  return type.shape[0] > 0 && type.shape[1] >= 2 && type.shape[1] == product(type.shape, 1);
}

std::vector<int64_t> top_classes(std::span<const float> scores, int64_t count) {
  const auto rank = [&](int64_t index) {
    return std::pair(std::isnan(scores[index]) ? std::numeric_limits<float>::infinity() : -scores[index], index);
  };
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, std::ssize(order));
  std::ranges::partial_sort(order, order.begin() + count, {}, rank);
  order.resize(count);
  return order;
}

OutputAccuracy::Observation OutputAccuracy::compare(const Tensor& actual, const Tensor& reference,
                                                    std::optional<int64_t> label) {
  Observation observation{.difference = difference(actual, reference)};
  if (!holds_class_scores(reference.type()) || actual.shape() != reference.shape()) return observation;
  observation.rows = reference.shape()[0];
  const int64_t classes = reference.shape()[1];
  const std::vector<float> found = actual.to_floats();
  const std::vector<float> wanted = reference.to_floats();
  for (int64_t first = 0; first < std::ssize(found); first += classes) {
    const auto best_of = [&](std::span<const float> scores) {
      return top_classes(scores.subspan(first, classes), 1).front();
    };
    const int64_t best = best_of(found);
    observation.rows_agreeing += !std::isnan(found[first + best]) && best == best_of(wanted) ? 1 : 0;
  }
  if (!label) return observation;
  require(*label < classes, "label ", *label, " is beyond the model's ", classes, " classes; labels count from 0");
  const auto hits = [&](std::span<const float> scores) {
    const std::vector<int64_t> best = top_classes(scores.first(classes), 5);
    return Hits{.top1 = best.front() == *label ? 1.0 : 0.0,
                .top5 = static_cast<double>(std::ranges::count(best, *label))};
  };
  observation.hits = {hits(wanted), hits(found)};
  return observation;
}

Workers::Merge OutputAccuracy::observe(const Outcome& outcome) {
  std::optional<int64_t> label;
  if (is_labelled_ && outcome.samples.has_labels()) {
    if (const auto* found = std::get_if<int64_t>(&outcome.samples.label(outcome.index))) label = *found;
  }
  const Observation observation = compare(outcome.candidate[output_], outcome.reference[output_], label);
  return [this, observation, name = outcome.samples.name(outcome.index)] { add(name, observation); };
}

void OutputAccuracy::add(const std::string& sample, const Observation& observation) {
  constexpr size_t kWorstKept = 5;
  const Difference& found = observation.difference;
  ++samples_;
  cosine_sum_ += found.cosine;
  total_.signal += found.signal;
  total_.noise += found.noise;
  total_.largest = std::max(total_.largest, found.largest);
  rows_ += observation.rows;
  rows_agreeing_ += observation.rows_agreeing;
  worst_.insert(std::ranges::upper_bound(worst_, found.cosine, {}, &Sample::cosine), {sample, found.cosine});
  if (worst_.size() > kWorstKept) worst_.pop_back();
  if (!observation.hits) return;
  ++labelled_;
  const auto sum = [](const Hits& a, const Hits& b) { return Hits{.top1 = a.top1 + b.top1, .top5 = a.top5 + b.top5}; };
  hits_ = {sum(hits_.first, observation.hits->first), sum(hits_.second, observation.hits->second)};
}

std::optional<double> OutputAccuracy::top1_agreement() const {
  return rows_ == 0 ? std::nullopt : std::optional(static_cast<double>(rows_agreeing_) / static_cast<double>(rows_));
}

std::optional<std::pair<Hits, Hits>> OutputAccuracy::hits() const {
  if (labelled_ == 0) return std::nullopt;
  const auto share = [count = static_cast<double>(labelled_)](const Hits& sum) {
    return Hits{.top1 = sum.top1 / count, .top5 = sum.top5 / count};
  };
  return std::pair{share(hits_.first), share(hits_.second)};
}

}  // namespace omf
