#include "calibration/statistics/outliers.h"

#include "calibration/runner.h"
#include "calibration/statistics/statistics.h"

namespace omf {
namespace {

constexpr float kUsualPeaksPerOutlier = 3;
constexpr size_t kLeastSamples = 8;
constexpr size_t kMostWatched = 256;

/// The inputs of layers, each with its number. The peak of a short vector varies too much to mean anything.
std::map<ValueId, size_t> watched_values(const Graph& graph) {
  constexpr int64_t kLeastElements = 1024;
  std::vector<ValueId> inputs;
  for (const Node& node : graph.nodes) {
    if (node.is_layer() && graph.type(node.inputs[0]).elements() >= kLeastElements) inputs.push_back(node.inputs[0]);
  }
  std::map<ValueId, size_t> watched;
  const auto step = static_cast<size_t>(ceil_div(std::ssize(inputs), kMostWatched));
  for (size_t index = 0; index < inputs.size(); index += step) watched.emplace(inputs[index], watched.size());
  return watched;
}

float median(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace

SampleSet outlying_samples(const Graph& graph, const SampleSet& samples, const Workers& workers) {
  const std::map<ValueId, size_t> watched = watched_values(graph);
  if (samples.size() < kLeastSamples || watched.empty()) return {};

  std::vector peaks(watched.size(), std::vector<float>(samples.size()));
  GraphRunner runner(graph, workers.threads);
  workers.for_each("looking for outliers", samples.size(), [&](size_t sample, int thread) {
    runner.run(samples, sample, thread, [&](ValueId id, const uint8_t* data) {
      if (!watched.contains(id)) return;
      const TensorType& type = graph.type(id);
      peaks[watched.at(id)][sample] = TensorStats::of(as_floats(data, type), type.channels()).range().magnitude();
    });
  });

  std::vector<bool> outlying(samples.size());
  for (const std::vector<float>& of_tensor : peaks) {
    const float limit = kUsualPeaksPerOutlier * median(of_tensor);
    for (size_t sample = 0; limit > 0 && sample < samples.size(); ++sample) {
      if (of_tensor[sample] > limit) outlying[sample] = true;
    }
  }
  const SampleSet found = samples.where(outlying);
  return 5 * found.size() <= 2 * samples.size() ? found : SampleSet();
}

}  // namespace omf
