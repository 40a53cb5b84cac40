#include "calibration/statistics/statistics.h"

#include <cmath>
#include <numeric>

#include "calibration/runner.h"
#include "calibration/statistics/cached_pass.h"

namespace omf {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorStats, low, high, sums, squares, rows, finite)

namespace {

/// Vector routines may read this many floats past the end of an array.
constexpr int64_t kSlackFloats = kSlackBytes / sizeof(float);

TensorStats empty_stats(int64_t channels, int64_t rows) {
  return {.low = std::vector(channels, kInfinity),
          .high = std::vector(channels, -kInfinity),
          .sums = std::vector<double>(channels),
          .squares = std::vector<double>(channels),
          .rows = rows};
}

/// The slow way, value by value and in double precision, which copes with any value.
TensorStats summarize_finite_values(std::span<const float> values, int64_t channels) {
  TensorStats stats = empty_stats(channels, std::ssize(values) / channels);
  for (size_t index = 0; index < values.size(); ++index) {
    const float value = values[index];
    if (!std::isfinite(value)) {
      stats.finite = false;
      continue;
    }
    const size_t channel = index % channels;
    stats.low[channel] = std::min(stats.low[channel], value);
    stats.high[channel] = std::max(stats.high[channel], value);
    stats.sums[channel] += value;
    stats.squares[channel] += static_cast<double>(value) * value;
  }
  return stats;
}

/// The extremes and moments of each column of a matrix, from the vector routine.
struct ColumnMoments {
  std::vector<float> low, high, sums, squares;

  ColumnMoments(std::span<const float> values, int64_t columns)
      : low(columns + kSlackFloats, kInfinity),
        high(columns + kSlackFloats, -kInfinity),
        sums(columns + kSlackFloats),
        squares(columns + kSlackFloats) {
    const auto add_rows = [&](const float* first, int64_t rows) {
      simd::preferred().moments(first, rows, columns, low.data(), high.data(), sums.data(), squares.data());
    };
    // The routine reads whole vectors, so the last rows go in as a copy that has room behind it.
    const int64_t rows_in_place = std::max<int64_t>(std::ssize(values) - kSlackFloats, 0) / columns;
    const std::span<const float> last_rows = values.subspan(rows_in_place * columns);
    std::vector<float> padded(last_rows.size() + kSlackFloats);
    std::ranges::copy(last_rows, padded.begin());
    add_rows(values.data(), rows_in_place);
    add_rows(padded.data(), std::ssize(last_rows) / columns);
  }
};

/// Indexed by ValueId. Those that were not measured have no rows.
std::vector<TensorStats> measure_values(const std::function<bool(ValueId)>& is_wanted, const Graph& graph,
                                        const SampleSet& samples, const Workers& workers) {
  GraphRunner runner(graph, workers.threads);
  std::vector<TensorStats> totals(graph.values.size());
  workers.in_order("measuring ranges", samples.size(), [&](size_t sample, int thread) {
    std::vector<std::pair<ValueId, TensorStats>> seen;
    runner.run(samples, sample, thread, [&](ValueId id, const uint8_t* data) {
      const TensorType& type = graph.type(id);
      const bool holds_floats = type.is_real() && !type.is_quantized() && type.elements() > 0;
      if (holds_floats && is_wanted(id)) seen.emplace_back(id, TensorStats::of(as_floats(data, type), type.channels()));
    });
    return [&totals, parts = std::move(seen)] {
      for (const auto& [id, part] : parts) totals[id].merge(part);
    };
  });
  return totals;
}

Statistics by_name(const Graph& graph, std::vector<TensorStats> by_value) {
  Statistics statistics;
  const std::vector<std::string> names = tensor_names(graph);
  for (size_t id = 0; id < by_value.size(); ++id) {
    if (by_value[id].rows > 0) statistics[names[id]] = std::move(by_value[id]);
  }
  return statistics;
}

}  // namespace

TensorStats TensorStats::of(std::span<const float> values, int64_t channels) {
  // Rows of fewer channels than this would leave the vectors half empty, so several are taken as one.
  constexpr int64_t kNarrowRow = 64;
  constexpr int64_t kMostRowsJoined = 16;
  if (channels > kMostChannels) channels = 1;
  const int64_t rows = std::ssize(values) / channels;
  const int64_t rows_joined = channels < kNarrowRow ? std::gcd(rows, kMostRowsJoined) : 1;
  const ColumnMoments columns(values, rows_joined * channels);

  TensorStats stats = empty_stats(channels, rows);
  for (int64_t row = 0; row < rows_joined; ++row) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t column = row * channels + channel;
      if (!std::isfinite(columns.squares[column])) return summarize_finite_values(values, channels);
      stats.low[channel] = std::min(stats.low[channel], columns.low[column]);
      stats.high[channel] = std::max(stats.high[channel], columns.high[column]);
      stats.sums[channel] += columns.sums[column];
      stats.squares[channel] += columns.squares[column];
    }
  }
  return stats;
}

void TensorStats::merge(const TensorStats& other) {
  if (rows == 0) *this = empty_stats(std::ssize(other.low), 0);
  for (size_t channel = 0; channel < channels(); ++channel) {
    low[channel] = std::min(low[channel], other.low[channel]);
    high[channel] = std::max(high[channel], other.high[channel]);
    sums[channel] += other.sums[channel];
    squares[channel] += other.squares[channel];
  }
  rows += other.rows;
  finite = finite && other.finite;
}

void TensorStats::scale(std::span<const float> factors) {
  for (size_t channel = 0; channel < channels(); ++channel) {
    const float factor = factors[channel];
    low[channel] *= factor;
    high[channel] *= factor;
    sums[channel] *= factor;
    squares[channel] *= static_cast<double>(factor) * factor;
  }
}

Range TensorStats::range() const {
  Range whole;
  for (size_t channel = 0; channel < channels(); ++channel) whole = whole.merged(range(channel));
  return whole;
}

std::vector<float> thinned_out(std::span<const float> values, size_t count) {
  // Channel counts are products of small primes. A stride that has none of them does not keep meeting the same
  // channels.
  constexpr size_t kSmallPrimes = size_t{2} * 3 * 5 * 7;
  size_t stride = values.size() / count + 1;
  while (std::gcd(stride, kSmallPrimes) != 1) ++stride;
  std::vector<float> kept;
  for (size_t index = 0; index < values.size(); index += stride) kept.push_back(values[index]);
  return kept;
}

Statistics collect_statistics(const Graph& graph, const SampleSet& samples, const Workers& workers) {
  const CachedPass pass("ranges", graph, samples);
  if (const auto answer = pass.load()) return by_name(graph, answer->get<std::vector<TensorStats>>());

  std::vector<TensorStats> by_value = measure_values([](ValueId /*id*/) { return true; }, graph, samples, workers);
  pass.save([&] { return nlohmann::json(by_value); });
  return by_name(graph, std::move(by_value));
}

Statistics collect_statistics_of(const std::function<bool(ValueId)>& is_wanted, const Graph& graph,
                                 const SampleSet& samples, const Workers& workers) {
  return by_name(graph, measure_values(is_wanted, graph, samples, workers));
}

}  // namespace omf
