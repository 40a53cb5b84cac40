#include "calibration/tasks/own_metric.h"

#include "format/error.h"

namespace omf {

SampleSet with_labels_of_metric(const OwnMetric& metric, const SampleSet& samples, const Task& task) {
  const auto names = std::make_shared<const std::vector<std::string>>(task.model().outputs.names);
  std::vector<Label> labels;
  for (size_t index = 0; index < samples.size(); ++index) {
    const auto score = [metric, names, sample = samples.name(index)](std::span<const Tensor> outputs) {
      OwnMetric::Outputs named;
      for (size_t output = 0; output < names->size(); ++output) named[(*names)[output]] = outputs[output];
      const double value = metric.score(sample, named);
      // Gates and the search take 1 for perfect, so an error or a percentage would pass what it should not.
      if (value >= 0 && value <= 1) return value;
      fail_as(ErrorKind::kUsage, "the metric '", metric.name, "' gave ", value,
              "; it must score each sample from 0 to 1, with more for better");
    };
    labels.emplace_back(OwnLabel{.metric = metric.name, .score = score});
  }
  return samples.with_labels(std::move(labels));
}

}  // namespace omf
