#include "calibration/statistics/statistics.h"

#include <numeric>

#include "calibration/runner.h"
#include "calibration/statistics/cached_pass.h"

namespace omf {
namespace {

constexpr int64_t kMostChannels = 1 << 16;
constexpr int64_t kSlackFloats = kSlackBytes / sizeof(float);

TensorStats empty_stats(int64_t channels, int64_t rows) {
  return {std::vector(channels, kInfinity), std::vector(channels, -kInfinity), std::vector<double>(channels),
          std::vector<double>(channels), rows};
}

TensorStats finite_values_of(std::span<const float> values, int64_t channels) {
  TensorStats stats = empty_stats(channels, std::ssize(values) / channels);
  for (size_t index = 0; index < values.size(); ++index) {
    const float value = values[index];
    const size_t c = index % channels;
    stats.finite &= std::isfinite(value);
    if (!std::isfinite(value)) continue;
    stats.low[c] = std::min(stats.low[c], value);
    stats.high[c] = std::max(stats.high[c], value);
    stats.sums[c] += value;
    stats.squares[c] += static_cast<double>(value) * value;
  }
  return stats;
}

/// Per value.
std::vector<TensorStats> measure_values(const Graph& graph, const SampleSet& samples, const Workers& workers,
                                        const OutputSink& sink, const std::function<bool(ValueId)>& wanted) {
  GraphRunner runner(graph, workers.threads);
  std::vector<TensorStats> totals(graph.values.size());
  workers.in_order("measuring ranges", samples.size(), [&](size_t sample, int thread) {
    std::vector<std::pair<ValueId, TensorStats>> seen;
    std::vector<Tensor> outputs = runner.run(samples, sample, thread, [&](ValueId id, const uint8_t* data) {
      const TensorType& type = graph.type(id);
      if (!type.is_real() || type.is_quantized() || type.elements() == 0 || (wanted && !wanted(id))) return;
      seen.emplace_back(id, TensorStats::of(as_floats(data, type), type.channels()));
    });
    if (sink) sink(sample, std::move(outputs));
    return [&totals, parts = std::move(seen)] {
      for (const auto& [id, part] : parts) totals[id].merge(part);
    };
  });
  return totals;
}

}  // namespace

TensorStats TensorStats::of(std::span<const float> values, int64_t channels) {
  if (channels > kMostChannels) channels = 1;
  const int64_t rows = std::ssize(values) / channels;
  // Narrow rows are taken several at a time, to fill the vectors.
  const int64_t width = channels < 64 ? channels * std::gcd<int64_t>(rows, 16) : channels;
  const int64_t stride = width + kSlackFloats;
  std::vector<float> lanes(4 * stride);
  float* low = lanes.data();
  float* high = std::fill_n(low, stride, kInfinity);
  float* sums = std::fill_n(high, stride, -kInfinity);
  float* squares = sums + stride;
  // The routine reads whole vectors, so the last rows go in as a copy with room behind it.
  const int64_t in_place = std::max<int64_t>(std::ssize(values) - kSlackFloats, 0) / width;
  const std::span<const float> rest = values.subspan(in_place * width);
  std::vector<float> padded(rest.size() + kSlackFloats);
  std::ranges::copy(rest, padded.begin());
  simd::preferred().moments(values.data(), in_place, width, low, high, sums, squares);
  simd::preferred().moments(padded.data(), std::ssize(rest) / width, width, low, high, sums, squares);

  TensorStats stats = empty_stats(channels, rows);
  for (int64_t lane = 0, c = 0; lane < width; ++lane, c = c + 1 == channels ? 0 : c + 1) {
    if (!std::isfinite(squares[lane])) return finite_values_of(values, channels);
    stats.low[c] = std::min(stats.low[c], low[lane]);
    stats.high[c] = std::max(stats.high[c], high[lane]);
    stats.sums[c] += sums[lane];
    stats.squares[c] += squares[lane];
  }
  return stats;
}

void TensorStats::merge(const TensorStats& other) {
  if (rows == 0) *this = empty_stats(std::ssize(other.low), 0);
  for (size_t c = 0; c < channels(); ++c) {
    low[c] = std::min(low[c], other.low[c]);
    high[c] = std::max(high[c], other.high[c]);
    sums[c] += other.sums[c];
    squares[c] += other.squares[c];
  }
  rows += other.rows;
  finite &= other.finite;
}

void TensorStats::scale(std::span<const float> factors) {
  for (size_t c = 0; c < channels(); ++c) {
    low[c] *= factors[c];
    high[c] *= factors[c];
    sums[c] *= factors[c];
    squares[c] *= static_cast<double>(factors[c]) * factors[c];
  }
}

Range TensorStats::range() const {
  Range whole;
  for (size_t c = 0; c < channels(); ++c) whole = whole.merged(range(c));
  return whole;
}

Statistics collect_statistics(const Graph& graph, const SampleSet& samples, const Workers& workers,
                              const OutputSink& sink, const std::function<bool(ValueId)>& wanted) {
  const CachedPass pass(wanted ? nullptr : workers.cache, Packer().add("ranges"), graph, samples);
  std::vector<TensorStats> totals(graph.values.size());
  if (const auto known = pass.find()) {
    Unpacker answer(*known);
    for (auto& [low, high, sums, squares, rows, finite] : totals) answer.read(low, high, sums, squares, rows, finite);
  } else {
    totals = measure_values(graph, samples, workers, sink, wanted);
    Packer answer;
    for (const auto& [low, high, sums, squares, rows, finite] : totals)
      answer.add(low, high, sums, squares, rows, finite);
    pass.store(answer);
  }
  Statistics statistics;
  const std::vector<std::string> names = tensor_names(graph);
  for (size_t id = 0; id < totals.size(); ++id) {
    if (totals[id].rows > 0) statistics[names[id]] = std::move(totals[id]);
  }
  return statistics;
}

}  // namespace omf
