#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

/// 95% confidence intervals, which show how much a figure could differ on other samples of the same kind.
namespace omf {

struct Interval {
  double low = 0, high = 0;
};

/// A measured value.
struct Figure {
  double value = 0;
  std::optional<Interval> interval;  ///< Absent if there are too few samples to tell.
};

/// The share of `trials` independent ones that are `hits`, with Wilson's score interval. Unlike a bootstrap, it does
/// not claim certainty when all are hits.
Figure share_of(double hits, double trials);

/// The change of a share when, of the same `trials`, some became hits and some stopped being hits. The interval is that
/// of Agresti and Min.
Figure change_of_share(double gained, double lost, double trials);

/// Some figures of a data set in which sample i occurs counts[i] times. NaN for one that is not defined there.
using Statistic = std::function<std::vector<double>(std::span<const int> counts)>;

/// The figures of the samples as they are, with percentile intervals from `resamples` seeded draws with replacement.
std::vector<Figure> bootstrap(size_t samples, const Statistic& statistic, int resamples = 1000);

}  // namespace omf
