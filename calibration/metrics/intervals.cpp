#include "calibration/metrics/intervals.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace omf {
namespace {

/// 95% of a normal distribution lie within this many deviations of its mean.
constexpr double kNormalQuantile = 1.959963984540054;
constexpr double kTailShare = 0.025;

}  // namespace

Figure share_of(double hits, double trials) {
  if (trials == 0) return {};
  const double square = kNormalQuantile * kNormalQuantile;
  const double share = hits / trials;
  const double centre = (hits + square / 2) / (trials + square);
  const double radius = kNormalQuantile * std::sqrt(hits * (1 - share) + square / 4) / (trials + square);
  return {.value = share,
          .interval = Interval{.low = std::clamp(centre - radius, 0.0, share),
                               .high = std::clamp(centre + radius, share, 1.0)}};
}

Figure change_of_share(double gained, double lost, double trials) {
  if (trials == 0) return {};
  // Half a trial is added to each of the four combinations of hit and miss.
  const double padded = trials + 2;
  const double net = gained - lost;
  const double radius = kNormalQuantile * std::sqrt(gained + lost + 1 - net * net / padded) / padded;
  const double change = net / trials;
  return {.value = change,
          .interval = Interval{.low = std::clamp(net / padded - radius, -1.0, change),
                               .high = std::clamp(net / padded + radius, change, 1.0)}};
}

std::vector<Figure> bootstrap(size_t samples, const Statistic& statistic, int resamples) {
  std::vector<int> counts(samples, 1);
  std::vector<Figure> figures;
  for (const double value : statistic(counts)) figures.push_back({.value = value});
  if (samples < 2) return figures;

  // The generator's numbers are the same everywhere, unlike those of the standard distributions.
  std::mt19937_64 random(samples);
  std::vector<std::vector<double>> draws(figures.size());
  for (int resample = 0; resample < resamples; ++resample) {
    std::ranges::fill(counts, 0);
    for (size_t draw = 0; draw < samples; ++draw) ++counts[random() % samples];
    const std::vector<double> values = statistic(counts);
    for (size_t index = 0; index < figures.size(); ++index) {
      if (!std::isnan(values[index])) draws[index].push_back(values[index]);
    }
  }
  for (size_t index = 0; index < figures.size(); ++index) {
    std::vector<double>& values = draws[index];
    if (values.empty()) continue;
    std::ranges::sort(values);
    const auto tail = static_cast<size_t>(kTailShare * static_cast<double>(values.size()));
    Figure& figure = figures[index];
    figure.interval = Interval{.low = std::min(figure.value, values[tail]),
                               .high = std::max(figure.value, values[values.size() - 1 - tail])};
  }
  return figures;
}

}  // namespace omf
