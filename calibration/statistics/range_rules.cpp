#include "calibration/statistics/range_rules.h"

#include <array>
#include <numeric>

namespace omf {
namespace {

constexpr double kSteps = 255;

/// Running sums over a histogram, which give the error of any range at once.
class ErrorModel {
 public:
  explicit ErrorModel(const Histogram& histogram) : histogram_(histogram), sums_(1) {
    for (size_t bin = 0; bin < histogram.counts.size(); ++bin) {
      const auto count = static_cast<double>(histogram.counts[bin]);
      const double x = histogram.centre(bin);
      const auto [n, first, second] = sums_.back();
      sums_.push_back({n + count, first + count * x, second + count * x * x});
    }
  }

  double energy() const { return sums_.back()[2]; }
  /// The squared error of keeping only bins [begin, end).
  double clipping(size_t begin, size_t end) const {
    return distance(0, begin, histogram_.edge(begin)) + distance(end, sums_.size() - 1, histogram_.edge(end));
  }
  double total(size_t begin, size_t end) const {
    const double step = (histogram_.edge(end) - histogram_.edge(begin)) / kSteps;
    return clipping(begin, end) + (sums_[end][0] - sums_[begin][0]) * step * step / 12;
  }

 private:
  double distance(size_t begin, size_t end, double to) const {
    const auto sum = [&](size_t power) { return sums_[end][power] - sums_[begin][power]; };
    return sum(2) - 2 * to * sum(1) + to * to * sum(0);
  }

  const Histogram& histogram_;
  std::vector<std::array<double, 3>> sums_;
};

/// Bins [begin, end).
struct BinSpan {
  size_t begin, end;
};

/// The edge at or below zero.
size_t zero_edge(const Histogram& histogram) {
  return std::min(histogram.counts.size(), static_cast<size_t>(-histogram.range.low / histogram.bin_width()));
}

BinSpan by_percentile(const Histogram& histogram) {
  const auto& counts = histogram.counts;
  const uint64_t allowed = std::accumulate(counts.begin(), counts.end(), uint64_t{0}) / 100'000;
  BinSpan window{0, counts.size()};
  for (uint64_t cut = 0; window.begin + 1 < window.end && (cut += counts[window.begin]) <= allowed;) ++window.begin;
  for (uint64_t cut = 0; window.begin + 1 < window.end && (cut += counts[window.end - 1]) <= allowed;) --window.end;
  return window;
}

BinSpan by_squared_error(const Histogram& histogram) {
  const ErrorModel model(histogram);
  const size_t zero = zero_edge(histogram);
  BinSpan best{0, histogram.counts.size()};
  const auto consider = [&](BinSpan window) {
    if (window.begin < window.end && model.total(window.begin, window.end) < model.total(best.begin, best.end))
      best = window;
  };
  for (int round = 0; round < 3; ++round) {
    for (size_t end = zero; end <= histogram.counts.size(); ++end) consider({best.begin, end});
    for (size_t begin = 0; begin <= zero; ++begin) consider({begin, best.end});
  }
  return best;
}

/// Compares the window, with the clipped values piled on its ends, with what 256 levels can show of it.
double divergence(const std::vector<uint64_t>& counts, BinSpan window) {
  constexpr size_t kLevels = 256;
  std::vector<double> clipped(counts.data() + window.begin, counts.data() + window.end);
  const double inside = std::accumulate(clipped.begin(), clipped.end(), 0.0);
  clipped.front() += std::accumulate(counts.data(), counts.data() + window.begin, 0.0);
  clipped.back() += std::accumulate(counts.data() + window.end, counts.data() + counts.size(), 0.0);
  const double all = std::accumulate(clipped.begin(), clipped.end(), 0.0);
  double sum = 0;
  for (size_t level = 0; level < kLevels; ++level) {
    const size_t first = level * clipped.size() / kLevels;
    const size_t end = (level + 1) * clipped.size() / kLevels;
    const double mass = std::accumulate(counts.data() + window.begin + first, counts.data() + window.begin + end, 0.0);
    const auto occupied = static_cast<double>(
        std::count_if(clipped.data() + first, clipped.data() + end, [](double count) { return count > 0; }));
    for (size_t bin = first; bin < end; ++bin) {
      const double p = clipped[bin] / all;
      if (p > 0) sum += p * std::log(p / (std::max(mass, 0.5) / occupied / inside));
    }
  }
  return sum;
}

BinSpan by_divergence(const Histogram& histogram) {
  // Divergence counts values and ignores their size, so a peak anywhere can talk it into clipping the signal away.
  constexpr double kMostEnergyClipped = 2e-4;
  constexpr size_t kStride = 16;
  const ErrorModel model(histogram);
  const size_t bins = histogram.counts.size();
  const size_t zero = zero_edge(histogram);
  BinSpan best{0, bins};
  double least = divergence(histogram.counts, best);
  for (size_t reach = std::max(zero, bins - zero); reach > kStride; reach -= kStride) {
    const BinSpan window{zero - std::min(zero, reach), std::min(bins, zero + reach)};
    if (window.end - window.begin < 256 ||
        model.clipping(window.begin, window.end) > kMostEnergyClipped * model.energy())
      break;
    if (const double found = divergence(histogram.counts, window); found < least) {
      least = found;
      best = window;
    }
  }
  return best;
}

}  // namespace

const char* name_of(RangeRule rule) {
  constexpr std::array kNames{"minmax", "kl", "percentile", "mse"};
  return kNames.at(static_cast<size_t>(rule));
}

Range choose_range(const Histogram& histogram, RangeRule rule) {
  const bool empty = std::ranges::all_of(histogram.counts, [](uint64_t count) { return count == 0; });
  if (rule == RangeRule::kMinMax || empty || !std::isnormal(histogram.range.width())) return histogram.range;
  const auto [begin, end] = (rule == RangeRule::kKl    ? by_divergence
                             : rule == RangeRule::kMse ? by_squared_error
                                                       : by_percentile)(histogram);
  return Range{}.merged({static_cast<float>(histogram.edge(begin)), static_cast<float>(histogram.edge(end))});
}

Encoding encoding_for(const Range& range) {
  constexpr double kSmallestScale = 1e-30;
  const Range covered = Range{}.merged(range);
  const auto scale =
      static_cast<float>(std::max((static_cast<double>(covered.high) - covered.low) / kSteps, kSmallestScale));
  return Encoding::uint8(scale, round_saturate(-covered.low / scale, 0, kSteps));
}

}  // namespace omf
