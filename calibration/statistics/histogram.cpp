#include "calibration/statistics/histogram.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "calibration/runner.h"
#include "calibration/statistics/cached_pass.h"

namespace omf {
namespace {

void count_values(const Graph& graph, const SampleSet& samples, const std::map<ValueId, size_t>& targets,
                  std::vector<Histogram>& histograms, const Workers& workers) {
  GraphRunner runner(graph, workers.threads);
  std::vector<std::mutex> locks(histograms.size());
  // Counts are integers, so the order in which the threads add them does not matter.
  workers.for_each("counting values", samples.size(), [&](size_t sample, int thread) {
    runner.run(samples, sample, thread, [&](ValueId id, const uint8_t* data) {
      const auto target = targets.find(id);
      if (target == targets.end()) return;
      Histogram& total = histograms[target->second];
      Histogram part(total.range, total.counts.size());
      part.add(as_floats(data, graph.type(id)));
      const std::lock_guard lock(locks[target->second]);
      total.merge(part);
    });
  });
}

}  // namespace

void Histogram::add(std::span<const float> values) {
  // The bins of a chunk are worked out in one loop, which the compiler vectorizes, and counted in another.
  constexpr size_t kChunk = 256;
  // Zeros go to several extra counters in turn. With just one, every increment would wait for the last.
  constexpr int32_t kZeroCounters = 8;

  const auto bins = static_cast<int32_t>(counts.size());
  const auto last_bin = static_cast<float>(bins - 1);
  const float low = range.low;
  const float bins_per_unit = range.width() > 0 ? static_cast<float>(bins) / range.width() : 0;
  std::vector<uint32_t> counters(bins + kZeroCounters);
  std::array<int32_t, kChunk> indices;
  while (!values.empty()) {
    const auto count = static_cast<int32_t>(std::min(kChunk, values.size()));
    for (int32_t i = 0; i < count; ++i) {
      const auto bin = static_cast<int32_t>(std::min(last_bin, std::max(0.0F, (values[i] - low) * bins_per_unit)));
      const int32_t zero_counter = bins + (i & (kZeroCounters - 1));
      const int32_t zero_mask = values[i] == 0 ? -1 : 0;
      indices[i] = (bin & ~zero_mask) | (zero_counter & zero_mask);
    }
    for (int32_t i = 0; i < count; ++i) ++counters[indices[i]];
    values = values.subspan(count);
  }
  for (int32_t bin = 0; bin < bins; ++bin) counts[bin] += counters[bin];
  for (int32_t extra = 0; extra < kZeroCounters; ++extra) zeros += counters[bins + extra];
}

void Histogram::merge(const Histogram& other) {
  for (size_t bin = 0; bin < counts.size(); ++bin) counts[bin] += other.counts[bin];
  zeros += other.zeros;
}

void fill_histograms(const Graph& graph, const SampleSet& samples, const std::map<ValueId, size_t>& targets,
                     std::vector<Histogram>& histograms, const Workers& workers) {
  nlohmann::json question{{"histograms", nlohmann::json::array()}, {"targets", targets}};
  for (const Histogram& histogram : histograms) {
    question["histograms"].push_back({histogram.range.low, histogram.range.high, histogram.counts.size()});
  }
  const CachedPass pass(question, graph, samples);
  if (const auto answer = pass.load()) {
    for (size_t index = 0; index < histograms.size(); ++index) {
      answer->at(index).at("counts").get_to(histograms[index].counts);
      answer->at(index).at("zeros").get_to(histograms[index].zeros);
    }
    return;
  }

  count_values(graph, samples, targets, histograms, workers);
  pass.save([&] {
    nlohmann::json answer = nlohmann::json::array();
    for (const Histogram& histogram : histograms) {
      answer.push_back({{"counts", histogram.counts}, {"zeros", histogram.zeros}});
    }
    return answer;
  });
}

}  // namespace omf
