#include "calibration/statistics/outliers.h"

#include <algorithm>
#include <map>

#include "calibration/runner.h"
#include "calibration/statistics/statistics.h"

namespace omf {
namespace {

/// A sample whose peak is this many times the median peak costs all the others more than one and a half bits.
constexpr float kOutlierOverUsualPeak = 3;
/// Fewer do not tell what is usual.
constexpr size_t kFewestSamplesForMedian = 8;
/// With more of them than this, they are a second kind of sample and no exception.
constexpr size_t kMostOutliersPercent = 40;

/// The inputs of layers, numbered from 0. Of a very deep graph, an evenly spread choice of them.
std::map<ValueId, size_t> watched_values(const Graph& graph) {
  // The peak of a short vector varies too much to mean anything.
  constexpr int64_t kFewestElements = 1024;
  constexpr int64_t kMostWatched = 256;
  std::vector<ValueId> inputs;
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    const ValueId input = node.inputs[Layer::kInput];
    if (graph.type(input).elements() >= kFewestElements) inputs.push_back(input);
  }
  std::map<ValueId, size_t> watched;
  const auto stride = static_cast<size_t>(ceil_div(std::ssize(inputs), kMostWatched));
  for (size_t index = 0; index < inputs.size(); index += stride) watched.emplace(inputs[index], watched.size());
  return watched;
}

/// The largest magnitude of each watched value on each sample, as peaks[value][sample].
std::vector<std::vector<float>> measure_peaks(const Graph& graph, const std::map<ValueId, size_t>& watched,
                                              const SampleSet& samples, const Workers& workers) {
  std::vector peaks(watched.size(), std::vector<float>(samples.size()));
  GraphRunner runner(graph, workers.threads);
  workers.for_each("looking for outliers", samples.size(), [&](size_t sample, int thread) {
    runner.run(samples, sample, thread, [&](ValueId id, const uint8_t* data) {
      if (!watched.contains(id)) return;
      const TensorType& type = graph.type(id);
      peaks[watched.at(id)][sample] = TensorStats::of(as_floats(data, type), type.channels()).range().magnitude();
    });
  });
  return peaks;
}

float median(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace

SampleSet outlying_samples(const Graph& graph, const SampleSet& samples, const Workers& workers) {
  const std::map<ValueId, size_t> watched = watched_values(graph);
  if (samples.size() < kFewestSamplesForMedian || watched.empty()) return {};

  std::vector<bool> is_outlier(samples.size());
  for (const std::vector<float>& peaks : measure_peaks(graph, watched, samples, workers)) {
    const float usual_peak = median(peaks);
    if (usual_peak == 0) continue;
    for (size_t sample = 0; sample < samples.size(); ++sample) {
      if (peaks[sample] > kOutlierOverUsualPeak * usual_peak) is_outlier[sample] = true;
    }
  }
  SampleSet outliers = samples.where(is_outlier);
  const bool are_exceptions = 100 * outliers.size() <= kMostOutliersPercent * samples.size();
  if (!are_exceptions) return {};
  return outliers;
}

}  // namespace omf
