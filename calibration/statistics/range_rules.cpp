#include "calibration/statistics/range_rules.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace omf {
namespace {

/// The encoding of activations, before it has a scale.
const Encoding& activation_encoding() {
  static const Encoding encoding = Encoding::uint8(1, 0);
  return encoding;
}

/// A candidate for a range: the bins from `begin` up to, but without, `end`.
struct BinSpan {
  size_t begin, end;

  size_t size() const { return end - begin; }
};

BinSpan all_bins(const Histogram& histogram) { return {.begin = 0, .end = histogram.counts.size()}; }

/// The index of the edge at or below zero.
size_t zero_edge(const Histogram& histogram) {
  return std::min(histogram.counts.size(), static_cast<size_t>(-histogram.range.low / histogram.bin_width()));
}

/// Gives the squared error of quantizing to any span of bins in constant time, from running sums over the histogram.
class SquaredErrors {
 public:
  explicit SquaredErrors(const Histogram& histogram) : histogram_(histogram), below_(1) {
    for (size_t bin = 0; bin < histogram.counts.size(); ++bin) {
      const auto count = static_cast<double>(histogram.counts[bin]);
      const double x = histogram.centre(bin);
      const Moments last = below_.back();
      below_.push_back(
          {.count = last.count + count, .sum = last.sum + count * x, .squares = last.squares + count * x * x});
    }
  }

  /// The sum of the squares of all values.
  double energy() const { return below_.back().squares; }

  /// Of moving the values outside `kept` to its ends.
  double of_clipping(BinSpan kept) const {
    return distance({.begin = 0, .end = kept.begin}, histogram_.edge(kept.begin)) +
           distance({.begin = kept.end, .end = histogram_.counts.size()}, histogram_.edge(kept.end));
  }

  double of_clipping_and_rounding(BinSpan kept) const {
    const double step = (histogram_.edge(kept.end) - histogram_.edge(kept.begin)) / activation_encoding().top_level();
    return of_clipping(kept) + within(kept).count * rounding_noise(step);
  }

 private:
  struct Moments {
    double count = 0, sum = 0, squares = 0;
  };

  Moments within(BinSpan bins) const {
    const Moments& from = below_[bins.begin];
    const Moments& to = below_[bins.end];
    return {.count = to.count - from.count, .sum = to.sum - from.sum, .squares = to.squares - from.squares};
  }

  /// The sum of (x - point)^2 over the values in some bins.
  double distance(BinSpan bins, double point) const {
    const Moments values = within(bins);
    return values.squares - 2 * point * values.sum + point * point * values.count;
  }

  const Histogram& histogram_;
  std::vector<Moments> below_;  ///< Per edge, of the values below it.
};

BinSpan by_percentile(const Histogram& histogram) {
  constexpr uint64_t kValuesPerClippedValue = 100'000;
  const std::vector<uint64_t>& counts = histogram.counts;
  const uint64_t may_clip = std::accumulate(counts.begin(), counts.end(), uint64_t{0}) / kValuesPerClippedValue;
  BinSpan kept = all_bins(histogram);

  uint64_t below = 0;
  while (kept.size() > 1 && below + counts[kept.begin] <= may_clip) {
    below += counts[kept.begin];
    ++kept.begin;
  }
  uint64_t above = 0;
  while (kept.size() > 1 && above + counts[kept.end - 1] <= may_clip) {
    above += counts[kept.end - 1];
    --kept.end;
  }
  return kept;
}

/// Moves each end in turn to its best place. The two hardly depend on each other, so a few rounds settle them.
BinSpan by_squared_error(const Histogram& histogram) {
  constexpr int kRounds = 3;
  const SquaredErrors errors(histogram);
  const size_t zero = zero_edge(histogram);
  BinSpan best = all_bins(histogram);
  double least = errors.of_clipping_and_rounding(best);
  const auto consider = [&](BinSpan kept) {
    if (kept.begin >= kept.end) return;
    const double error = errors.of_clipping_and_rounding(kept);
    if (error >= least) return;
    least = error;
    best = kept;
  };
  for (int round = 0; round < kRounds; ++round) {
    for (size_t end = zero; end <= histogram.counts.size(); ++end) consider({.begin = best.begin, .end = end});
    for (size_t begin = 0; begin <= zero; ++begin) consider({.begin = begin, .end = best.end});
  }
  return best;
}

/// The Kullback-Leibler divergence of two distributions over the kept bins. In the first, the clipped values are piled
/// on the outer bins. The second is what quantization keeps: each level's count, spread evenly over its occupied bins.
double divergence(const std::vector<uint64_t>& counts, BinSpan kept) {
  // Stands in for the count of a level that holds nothing but clipped values, whose logarithm would be infinite.
  constexpr double kLeastCount = 0.5;
  const auto count_in = [&](size_t begin, size_t end) {
    return std::accumulate(counts.data() + begin, counts.data() + end, 0.0);
  };
  std::vector<double> piled(counts.data() + kept.begin, counts.data() + kept.end);
  piled.front() += count_in(0, kept.begin);
  piled.back() += count_in(kept.end, counts.size());
  const double all_values = count_in(0, counts.size());
  const double kept_values = count_in(kept.begin, kept.end);

  const auto levels = static_cast<size_t>(activation_encoding().levels());
  double sum = 0;
  for (size_t level = 0; level < levels; ++level) {
    const size_t begin = level * piled.size() / levels;
    const size_t end = (level + 1) * piled.size() / levels;
    const double level_count = std::max(count_in(kept.begin + begin, kept.begin + end), kLeastCount);
    const auto occupied_bins = static_cast<double>(
        std::count_if(piled.data() + begin, piled.data() + end, [](double count) { return count > 0; }));
    for (size_t bin = begin; bin < end; ++bin) {
      if (piled[bin] == 0) continue;
      const double exact = piled[bin] / all_values;
      const double quantized = level_count / occupied_bins / kept_values;
      sum += exact * std::log(exact / quantized);
    }
  }
  return sum;
}

/// Tries ever narrower ranges that reach equally far from zero on both sides.
BinSpan by_divergence(const Histogram& histogram) {
  // Divergence counts values and ignores their size, so a spike anywhere can talk it into clipping the signal away.
  // This much is 37 dB below the signal, which is about the noise of rounding to 8 bits.
  constexpr double kMostEnergyClipped = 2e-4;
  // Under one percent of the bins. Finer steps would only cost time.
  constexpr size_t kBinsPerTry = 16;
  const SquaredErrors errors(histogram);
  const size_t bins = histogram.counts.size();
  const size_t zero = zero_edge(histogram);
  BinSpan best = all_bins(histogram);
  double least = divergence(histogram.counts, best);
  for (size_t reach = std::max(zero, bins - zero); reach > kBinsPerTry; reach -= kBinsPerTry) {
    const BinSpan kept{.begin = zero - std::min(zero, reach), .end = std::min(bins, zero + reach)};
    const bool has_fewer_bins_than_levels = kept.size() < static_cast<size_t>(activation_encoding().levels());
    const bool clips_signal = errors.of_clipping(kept) > kMostEnergyClipped * errors.energy();
    if (has_fewer_bins_than_levels || clips_signal) break;
    const double found = divergence(histogram.counts, kept);
    if (found < least) {
      least = found;
      best = kept;
    }
  }
  return best;
}

Range range_of(const Histogram& histogram, BinSpan bins) {
  return Range{.low = static_cast<float>(histogram.edge(bins.begin)),
               .high = static_cast<float>(histogram.edge(bins.end))}
      .with_zero();
}

}  // namespace

const char* name_of(RangeRule rule) {
  switch (rule) {
    case RangeRule::kMinMax:
      return "minmax";
    case RangeRule::kKl:
      return "kl";
    case RangeRule::kPercentile:
      return "percentile";
    case RangeRule::kMse:
      return "mse";
  }
  internal_error("unknown range rule");
}

Range choose_range(const Histogram& histogram, RangeRule rule) {
  const bool is_empty = std::ranges::all_of(histogram.counts, [](uint64_t count) { return count == 0; });
  if (is_empty || !std::isnormal(histogram.range.width())) return histogram.range;
  switch (rule) {
    case RangeRule::kMinMax:
      return histogram.range;
    case RangeRule::kKl:
      return range_of(histogram, by_divergence(histogram));
    case RangeRule::kPercentile:
      return range_of(histogram, by_percentile(histogram));
    case RangeRule::kMse:
      return range_of(histogram, by_squared_error(histogram));
  }
  internal_error("unknown range rule");
}

float step_for(const Range& range) {
  // An empty range needs a step too, and kernels divide by it.
  constexpr double kSmallestStep = 1e-30;
  const Range covered = range.with_zero();
  const double width = static_cast<double>(covered.high) - covered.low;
  return static_cast<float>(std::max(width / activation_encoding().top_level(), kSmallestStep));
}

Encoding encoding_for(const Range& range) {
  const float step = step_for(range);
  const auto top_level = static_cast<float>(activation_encoding().top_level());
  return Encoding::uint8(step, round_saturate(-range.with_zero().low / step, 0, top_level));
}

}  // namespace omf
