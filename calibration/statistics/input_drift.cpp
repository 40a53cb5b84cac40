#include "calibration/statistics/input_drift.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "calibration/statistics/statistics.h"

namespace omf {
namespace {

/// With fewer, ranges are mostly chance.
constexpr size_t kFewestCalibrationSamples = 8;
/// Enough for the mean and range of an input, and few enough to read a second time.
constexpr size_t kSamplesCompared = 32;
/// Without evaluation samples, all that is asked is whether an input is constant.
constexpr size_t kSamplesToSeeChange = 2;
constexpr size_t kColors = 3;

struct InputSummary {
  TensorStats values;                         ///< All as one channel.
  std::array<double, kColors> color_means{};  ///< Zero unless the input is a picture in color.

  double deviation() const { return std::sqrt(values.variance(0)); }
  /// How much redder than blue the pictures are, if they are RGB.
  double tint() const { return color_means.front() - color_means.back(); }
};

void add_color_means(const TensorType& type, std::span<const float> values, size_t samples, InputSummary& summary) {
  if (type.rank() != 4) return;
  const bool is_nchw = type.shape[1] == kColors;
  const bool is_nhwc = type.shape[3] == kColors;
  if (!is_nchw && !is_nhwc) return;
  const size_t values_per_run = is_nchw ? product(type.shape, 2) : 1;
  const double weight = kColors / static_cast<double>(values.size() * samples);
  for (size_t index = 0; index < values.size(); ++index) {
    summary.color_means[index / values_per_run % kColors] += values[index] * weight;
  }
}

std::vector<InputSummary> summarize(const SampleSet& samples, const Types& types) {
  std::vector<InputSummary> summaries(types.size());
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    const std::vector<Tensor> tensors = samples.load(sample);
    for (size_t input = 0; input < types.size(); ++input) {
      const TensorType& type = types[input];
      if (!type.is_real() || type.elements() == 0) continue;
      const std::span values(tensors[input].data<float>(), type.elements());
      summaries[input].values.merge(TensorStats::of(values, 1));
      add_color_means(type, values, samples.size(), summaries[input]);
    }
  }
  return summaries;
}

/// The limits are wide: two sets from one source stay well within them, and a forgotten mean or std goes far beyond.
bool lie_far_apart(const InputSummary& calibrated, const InputSummary& evaluated) {
  constexpr float kMostWidening = 2;
  constexpr float kMostNarrowing = 8;
  constexpr double kMostDeviationsBetweenMeans = 1.5;
  const Range expected = calibrated.values.range();
  const Range found = evaluated.values.range();
  const bool much_wider = expected.merged(found).width() > kMostWidening * expected.width();
  const bool much_narrower = found.width() < expected.width() / kMostNarrowing;
  const double shift = std::fabs(evaluated.values.mean(0) - calibrated.values.mean(0));
  return much_wider || much_narrower || shift > kMostDeviationsBetweenMeans * calibrated.deviation();
}

bool have_opposite_tints(const InputSummary& calibrated, const InputSummary& evaluated) {
  // A fainter tint, in deviations, may have either sign by chance.
  constexpr double kFaintestTint = 0.15;
  const double fainter = std::min(std::fabs(calibrated.tint()), std::fabs(evaluated.tint()));
  return calibrated.tint() * evaluated.tint() < 0 && fainter > kFaintestTint * calibrated.deviation();
}

bool are_all_the_same(const SampleSet& samples) {
  const auto content = [](const Tensor& tensor) { return tensor.bytes().view(); };
  const std::vector<Tensor> first = samples.load(0);
  for (size_t sample = 1; sample < samples.size(); ++sample) {
    if (!std::ranges::equal(first, samples.load(sample), {}, content, content)) return false;
  }
  return samples.size() > 1;
}

}  // namespace

std::vector<std::string> sample_warnings(const Signature& inputs, const SampleSet& calibration,
                                         const SampleSet& evaluation) {
  std::vector<std::string> warnings;
  if (calibration.size() < kFewestCalibrationSamples) {
    warnings.push_back(
        cat("only ", calibration.size(), " calibration sample(s); give 32 or more that stand for real use"));
  }
  if (are_all_the_same(calibration.spread(kSamplesCompared))) {
    warnings.emplace_back("the calibration samples are all the same; give varied ones");
  }

  const size_t samples_read = evaluation.empty() ? kSamplesToSeeChange : kSamplesCompared;
  const std::vector<InputSummary> calibrated = summarize(calibration.spread(samples_read), inputs.types);
  const std::vector<InputSummary> evaluated = summarize(evaluation.spread(kSamplesCompared), inputs.types);
  for (size_t input = 0; input < calibrated.size(); ++input) {
    const std::string& name = inputs.names[input];
    const TensorStats& seen = calibrated[input].values;
    if (seen.rows == 0) continue;
    if (seen.is_constant(0)) {
      warnings.push_back(cat("input '", name, "' is constant in the calibration samples that were checked"));
      continue;
    }
    if (evaluation.empty()) continue;
    if (lie_far_apart(calibrated[input], evaluated[input])) {
      warnings.push_back(cat("the evaluation samples of input '", name,
                             "' lie far from the calibration samples; check that both had the same mean and std"));
    } else if (have_opposite_tints(calibrated[input], evaluated[input])) {
      warnings.push_back(cat("the evaluation samples of input '", name,
                             "' have the opposite tint of the calibration samples; check for RGB against BGR"));
    }
  }
  return warnings;
}

}  // namespace omf
