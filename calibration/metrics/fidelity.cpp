#include "calibration/metrics/fidelity.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "calibration/metrics/metrics.h"

namespace omf {
namespace {

/// A probability is read to about a hundredth, so one that varies by less is not held to its variation.
constexpr double kProbabilityResolution = 0.01;
/// Two correct FP32 computations of a network differ by about this share of their results.
constexpr double kFloatResolution = 1e-5;

double square(double value) { return value * value; }

/// One minus the cosine that an error of this energy gives, if it lies across the signal.
double implied_loss(double noise, double signal) { return noise == 0 ? 0 : std::min(1.0, noise / signal / 2); }

std::string percent(double share) {
  return share < 1 ? fmt::format("{:.3g}%", 100 * share) : fmt::format("{:.0f}%", 100 * share);
}

}  // namespace

void OutputFidelity::Sums::add(const Sums& other) {
  samples += other.samples;
  reshaped_samples += other.reshaped_samples;
  invalid_samples += other.invalid_samples;
  elements += other.elements;
  changed_elements += other.changed_elements;
  signal += other.signal;
  noise += other.noise;
  inner_variation += other.inner_variation;
}

OutputFidelity::Sums OutputFidelity::sum_up(const Tensor& candidate, const Tensor& reference,
                                            std::span<const float> actual, std::span<const float> expected) {
  Sums sums{.samples = 1};
  bool is_invalid = std::ranges::any_of(actual, [](float value) { return std::isnan(value); });
  if (candidate.shape() != reference.shape()) {
    sums.reshaped_samples = 1;
    sums.invalid_samples = is_invalid ? 1 : 0;
    return sums;
  }
  double total = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    // An infinity that the reference has too may be meant, as in masked logits.
    if (!std::isfinite(actual[index]) || !std::isfinite(expected[index])) {
      is_invalid |= actual[index] != expected[index];
      continue;
    }
    sums.elements += 1;
    sums.signal += square(expected[index]);
    sums.noise += square(static_cast<double>(actual[index]) - expected[index]);
    total += expected[index];
  }
  for (const float value : expected)
    sums.inner_variation += std::isfinite(value) ? square(value - total / sums.elements) : 0;
  is_invalid |= sums.elements == 0 && !actual.empty();
  sums.invalid_samples = is_invalid ? 1 : 0;
  if (!holds_floats(candidate.type()) && !holds_floats(reference.type())) {
    const std::vector<int64_t> got = candidate.to_ints();
    const std::vector<int64_t> wanted = reference.to_ints();
    for (size_t index = 0; index < got.size(); ++index) sums.changed_elements += got[index] != wanted[index] ? 1 : 0;
  }
  return sums;
}

Workers::Merge OutputFidelity::observe(const Outcome& outcome) {
  const Tensor& reference = outcome.reference[output_];
  std::vector<float> actual = outcome.candidate[output_].to_floats();
  std::vector<float> expected = reference.to_floats();
  clear_masked(actual, expected);
  const Sums sums = sum_up(outcome.candidate[output_], reference, actual, expected);
  return [this, sums, values = std::move(expected),
          holds_labels = !holds_floats(reference.type()) && trait_ != OutputTrait::kQuantity,
          is_synthetic = outcome.samples.is_synthetic()] {
    sums_.add(sums);
    spread_.add(values);
    holds_labels_ = holds_labels;
    is_synthetic_ = is_synthetic;
  };
}

Fidelity OutputFidelity::by_size() const {
  // The cosine is checked as well, so an error may be twice as large as the cosine's limit implies. That leaves room
  // for sound outputs whose error is uneven. For a lone value the cosine checks nothing, so it gets no such room.
  constexpr double kRoomInEnergy = 4;
  const bool is_lone = sums_.elements <= sums_.samples - sums_.reshaped_samples;
  double signal = sums_.signal;
  if (is_lone && trait_ == OutputTrait::kProbability)
    signal = std::max(signal, sums_.elements * square(kProbabilityResolution));
  const double loss = implied_loss(sums_.noise, is_lone ? signal : kRoomInEnergy * signal);
  if (signal == 0) return {.value = 1 - loss, .cause = "should be zero, and is not"};
  return {.value = 1 - loss, .cause = "is off by " + percent(std::sqrt(sums_.noise / signal)) + " of its size"};
}

Fidelity OutputFidelity::by_variation() const {
  const double compared = sums_.samples - sums_.reshaped_samples;
  double variation = compared * spread_.total_variance();
  // With one sample, or an output that never changes, the offset is taken to be the mean of the tensor.
  if (variation == 0) variation = sums_.inner_variation;
  if (variation == 0) return {};
  variation = std::max(variation, square(kFloatResolution) * sums_.signal);
  if (trait_ == OutputTrait::kProbability)
    variation = std::max(variation, sums_.elements * square(kProbabilityResolution));
  // Without its offset, any output scores lower. Squaring the loss asks for half as many nines: 0.9 for a limit of
  // 0.99.
  return {.value = 1 - square(implied_loss(sums_.noise, variation)),
          .cause = "is off by " + percent(std::sqrt(sums_.noise / variation)) +
                   " of how much it varies, which a constant offset hides from the cosine"};
}

Fidelity OutputFidelity::result() const {
  const auto of_samples = [&](double count) { return fmt::format("{:.0f} of {:.0f} samples", count, sums_.samples); };
  if (sums_.invalid_samples > 0)
    return {.value = 0, .cause = "is NaN or infinite for " + of_samples(sums_.invalid_samples), .is_invalid = true};
  // Noise gives a model nothing to tell apart, so near ties and flat outputs are the rule there.
  if (is_synthetic_ || sums_.samples == 0) return {};

  std::vector<Fidelity> parts{{},
                              {.value = 1 - sums_.reshaped_samples / sums_.samples,
                               .cause = "has another shape for " + of_samples(sums_.reshaped_samples)}};
  if (!holds_labels_) {
    parts.push_back(by_size());
    parts.push_back(by_variation());
  } else if (sums_.elements > 0) {
    const double changed = sums_.changed_elements / sums_.elements;
    parts.push_back({.value = 1 - changed, .cause = "holds integers, of which " + percent(changed) + " changed"});
  }
  return *std::ranges::min_element(parts, {}, &Fidelity::value);
}

}  // namespace omf
