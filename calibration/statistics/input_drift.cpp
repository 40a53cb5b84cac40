#include "calibration/statistics/input_drift.h"

#include <array>

#include "calibration/statistics/statistics.h"

namespace omf {
namespace {

constexpr size_t kFewSamples = 8;
constexpr size_t kSamplesCompared = 32;

struct InputSummary {
  TensorStats whole;
  std::array<double, 3> color_means{};  ///< Zero unless the input has three channels.
};

std::vector<InputSummary> summarize(const SampleSet& samples, const Types& types) {
  std::vector<InputSummary> summaries(types.size());
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    const std::vector<Tensor> tensors = samples.load(sample);
    for (size_t input = 0; input < types.size(); ++input) {
      const TensorType& type = types[input];
      if (!type.is_real() || type.elements() == 0) continue;
      const std::span values(tensors[input].data<float>(), type.elements());
      summaries[input].whole.merge(TensorStats::of(values, 1));
      if (type.rank() != 4 || (type.shape[1] != 3 && type.shape[3] != 3)) continue;
      const size_t run = type.shape[1] == 3 ? product(type.shape, 2) : 1;
      const double weight = 3.0 / static_cast<double>(values.size() * samples.size());
      for (size_t index = 0; index < values.size(); ++index)
        summaries[input].color_means[index / run % 3] += values[index] * weight;
    }
  }
  return summaries;
}

const char* drift(const InputSummary& calibrated, const InputSummary& evaluated) {
  const Range expected = calibrated.whole.range();
  const Range found = evaluated.whole.range();
  const double deviation = std::sqrt(calibrated.whole.variance(0));
  if (expected.merged(found).width() > 2 * expected.width() || found.width() < expected.width() / 8 ||
      std::fabs(evaluated.whole.mean(0) - calibrated.whole.mean(0)) > 1.5 * deviation) {
    return "lie far from the calibration samples; check that both had the same mean and std";
  }
  // How much redder than blue each set is.
  const double tint = calibrated.color_means[0] - calibrated.color_means[2];
  const double other_tint = evaluated.color_means[0] - evaluated.color_means[2];
  const bool mirrored = tint * other_tint < 0 && std::min(std::fabs(tint), std::fabs(other_tint)) > 0.15 * deviation;
  return mirrored ? "have the opposite tint of the calibration samples; check for RGB against BGR" : nullptr;
}

bool all_alike(const SampleSet& samples) {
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
  if (calibration.size() < kFewSamples)
    warnings.push_back(
        cat("only ", calibration.size(), " calibration sample(s); give 32 or more that stand for real use"));
  if (all_alike(calibration.spread(kSamplesCompared)))
    warnings.emplace_back("the calibration samples are all the same; give varied ones");
  const auto calibrated = summarize(calibration.spread(evaluation.empty() ? 2 : kSamplesCompared), inputs.types);
  const auto evaluated = summarize(evaluation.spread(kSamplesCompared), inputs.types);
  for (size_t input = 0; input < calibrated.size(); ++input) {
    const TensorStats& seen = calibrated[input].whole;
    if (seen.rows == 0) continue;
    if (seen.low[0] == seen.high[0]) {
      warnings.push_back(
          cat("input '", inputs.names[input], "' is constant in the calibration samples that were checked"));
    } else if (const char* problem = evaluation.empty() ? nullptr : drift(calibrated[input], evaluated[input])) {
      warnings.push_back(cat("the evaluation samples of input '", inputs.names[input], "' ", problem));
    }
  }
  return warnings;
}

}  // namespace omf
