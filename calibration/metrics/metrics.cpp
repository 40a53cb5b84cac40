#include "calibration/metrics/metrics.h"

#include <limits>
#include <numeric>

#include "format/error.h"

namespace omf {

Difference difference(const Tensor& actual, const Tensor& reference) {
  constexpr double kUnbounded = std::numeric_limits<double>::infinity();
  if (actual.shape() != reference.shape()) return {0, 0, kUnbounded, kUnbounded};
  const auto plain = [](const Tensor& tensor) {
    return tensor.type().is_real() ? tensor.decoded() : Tensor::of_floats(tensor.shape(), tensor.to_floats());
  };
  const Tensor first = plain(actual);
  const Tensor second = plain(reference);
  Difference result;
  double dot = 0;
  double own = 0;
  for (int64_t index = 0, count = first.elements(); index < count; ++index) {
    const double a = first.data<float>()[index];
    const double b = second.data<float>()[index];
    dot += a * b;
    own += a * a;
    result.signal += b * b;
    const double error = a == b || (std::isnan(a) && std::isnan(b)) ? 0 : std::fabs(a - b);
    result.noise += error * error;
    result.largest = std::max(result.largest, error);
  }
  if (std::isnan(result.noise)) result.noise = result.largest = kUnbounded;
  const double norms = std::sqrt(own) * std::sqrt(result.signal);
  if (result.noise != 0) result.cosine = std::isfinite(norms) && norms > 0 ? std::min(1.0, dot / norms) : 0;
  return result;
}

double decibels(double signal, double noise) {
  constexpr double kBound = 200;
  if (noise == 0) return kBound;
  const double ratio = 10 * std::log10(signal / noise);
  return std::isnan(ratio) ? -kBound : std::clamp(ratio, -kBound, kBound);
}

bool holds_class_scores(const TensorType& type) {
  const bool real = type.is_real() || type.dtype == DType::kFloat16;
  return real && type.rank() >= 2 && type.shape[0] > 0 && type.shape[1] >= 2 && type.shape[1] == product(type.shape, 1);
}

std::vector<int64_t> top_classes(const Tensor& scores, int64_t row, int64_t count) {
  const int64_t classes = scores.shape()[1];
  std::vector<float> values(classes);
  cast_elements(scores.type().dtype, scores.decoded().data<uint8_t>() + row * classes * size_of(scores.type().dtype),
                DType::kFloat32, values.data(), classes);
  std::ranges::replace_if(
      values, [](float value) { return std::isnan(value); }, -std::numeric_limits<float>::infinity());
  std::vector<int64_t> order(classes);
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, classes);
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    [&](int64_t a, int64_t b) { return values[a] != values[b] ? values[a] > values[b] : a < b; });
  order.resize(count);
  return order;
}

OutputAccuracy::Observation OutputAccuracy::observe(const Tensor& actual, const Tensor& reference,
                                                    std::optional<int64_t> label) {
  Observation observation{difference(actual, reference)};
  if (!holds_class_scores(reference.type()) || actual.shape() != reference.shape()) return observation;
  observation.rows = reference.shape()[0];
  for (int64_t row = 0; row < observation.rows; ++row) {
    observation.rows_agreeing += top_classes(actual, row, 1) == top_classes(reference, row, 1) ? 1 : 0;
  }
  if (!label) return observation;
  require(*label < reference.shape()[1], "label ", *label, " is beyond the model's ", reference.shape()[1],
          " classes; labels count from 0");
  const auto hits = [&](const Tensor& scores) {
    const std::vector<int64_t> best = top_classes(scores, 0, 5);
    return Hits{best.front() == *label ? 1.0 : 0.0, static_cast<double>(std::ranges::count(best, *label))};
  };
  observation.hits = {hits(reference), hits(actual)};
  return observation;
}

Workers::Merge OutputAccuracy::observe(const Outcome& outcome) {
  std::optional<int64_t> label;
  if (is_labelled_ && outcome.samples.has_labels()) label = outcome.samples.label(outcome.index);
  const Observation observation = observe(outcome.candidate[output_], outcome.reference[output_], label);
  return [this, observation, name = outcome.samples.name(outcome.index)] { add(name, observation); };
}

void OutputAccuracy::add(const std::string& sample, const Observation& observation) {
  constexpr size_t kWorstKept = 5;
  const Difference& found = observation.difference;
  ++samples_;
  cosine_sum_ += found.cosine;
  total_ = {0, total_.signal + found.signal, total_.noise + found.noise, std::max(total_.largest, found.largest)};
  rows_ += observation.rows;
  rows_agreeing_ += observation.rows_agreeing;
  worst_.insert(std::ranges::upper_bound(worst_, found.cosine, {}, &Sample::cosine), {sample, found.cosine});
  if (worst_.size() > kWorstKept) worst_.pop_back();
  if (!observation.hits) return;
  ++labelled_;
  const auto sum = [](const Hits& a, const Hits& b) { return Hits{a.top1 + b.top1, a.top5 + b.top5}; };
  hits_ = {sum(hits_.first, observation.hits->first), sum(hits_.second, observation.hits->second)};
}

std::optional<double> OutputAccuracy::top1_agreement() const {
  return rows_ == 0 ? std::nullopt : std::optional(static_cast<double>(rows_agreeing_) / static_cast<double>(rows_));
}

std::optional<std::pair<Hits, Hits>> OutputAccuracy::hits() const {
  if (labelled_ == 0) return std::nullopt;
  const auto share = [count = static_cast<double>(labelled_)](const Hits& sum) {
    return Hits{sum.top1 / count, sum.top5 / count};
  };
  return std::pair{share(hits_.first), share(hits_.second)};
}

}  // namespace omf
