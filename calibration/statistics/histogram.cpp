#include "calibration/statistics/histogram.h"

#include <array>
#include <mutex>

#include "calibration/runner.h"
#include "calibration/statistics/cached_pass.h"

namespace omf {

void Histogram::add(std::span<const float> values) {
  constexpr size_t kChunk = 256;
  // Zeros go to spare bins in turn, as one counter would make every increment wait for the last.
  constexpr int32_t kZeroBins = 8;
  const auto bins = static_cast<int32_t>(counts.size());
  const auto last = static_cast<float>(bins - 1);
  const float low = range.low;
  const float per_unit = range.width() > 0 ? static_cast<float>(bins) / range.width() : 0;
  std::vector<uint32_t> tally(bins + kZeroBins);
  std::array<int32_t, kChunk> indices;
  for (; !values.empty(); values = values.subspan(std::min(kChunk, values.size()))) {
    const auto count = static_cast<int32_t>(std::min(kChunk, values.size()));
    for (int32_t i = 0; i < count; ++i) {
      const auto bin = static_cast<int32_t>(std::min(last, std::max(0.0F, (values[i] - low) * per_unit)));
      const int32_t is_zero = values[i] == 0 ? -1 : 0;
      indices[i] = (bin & ~is_zero) | ((bins + (i & (kZeroBins - 1))) & is_zero);
    }
    for (int32_t i = 0; i < count; ++i) ++tally[indices[i]];
  }
  for (int32_t bin = 0; bin < bins; ++bin) counts[bin] += tally[bin];
  for (int32_t spare = 0; spare < kZeroBins; ++spare) zeros += tally[bins + spare];
}

void Histogram::merge(const Histogram& other) {
  for (size_t bin = 0; bin < counts.size(); ++bin) counts[bin] += other.counts[bin];
  zeros += other.zeros;
}

void fill_histograms(const Graph& graph, const SampleSet& samples, const std::map<ValueId, size_t>& targets,
                     std::vector<Histogram>& histograms, const Workers& workers) {
  Packer question;
  question.add("histograms", targets.size());
  for (const auto& [value, histogram] : targets) question.add(value, histogram);
  for (const auto& [range, counts, zeros] : histograms) question.add(range.low, range.high, counts.size());
  const CachedPass pass(workers.cache, question, graph, samples);
  if (const auto known = pass.find()) {
    Unpacker answer(*known);
    for (Histogram& histogram : histograms) answer.read(histogram.counts, histogram.zeros);
    return;
  }

  GraphRunner runner(graph, workers.threads);
  std::vector<std::mutex> locks(histograms.size());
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
  Packer answer;
  for (const Histogram& histogram : histograms) answer.add(histogram.counts, histogram.zeros);
  pass.store(answer);
}

}  // namespace omf
