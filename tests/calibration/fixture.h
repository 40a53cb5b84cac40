#pragma once

#include <string>
#include <vector>

#include "calibration/metrics/evaluator.h"
#include "calibration/tasks/task_metric.h"

namespace omf::test {

/// The outputs of a model for each sample.
using Outputs = std::vector<std::vector<Tensor>>;

/// One output of one shape, with these values for each sample.
inline Outputs outputs_of(const Shape& shape, const std::vector<std::vector<float>>& samples) {
  Outputs outputs;
  for (const std::vector<float>& values : samples) outputs.push_back({Tensor::of_floats(shape, values)});
  return outputs;
}

/// Samples whose content does not matter.
inline SampleSet blank_samples(size_t count) { return SampleSet(memory_source(Outputs(count))); }

inline void observe_all(Metric& metric, const SampleSet& samples, const Outputs& candidate, const Outputs& reference) {
  const auto recorded = [](const Outputs& outputs) {
    return [&outputs](const Sample& sample, int /*thread*/) { return outputs[sample.index]; };
  };
  Evaluator(samples, recorded(reference), {.threads = 3}).evaluate("", recorded(candidate), {&metric});
}

/// A model of 32 x 32 pictures with these outputs.
inline ModelInterface model_with(const std::vector<std::pair<std::string, TensorType>>& outputs) {
  ModelInterface model{.inputs = {.names = {"x"}, .types = {{DType::kFloat32, {1, 3, 32, 32}}}}};
  for (const auto& [name, type] : outputs) {
    model.outputs.names.push_back(name);
    model.outputs.types.push_back(type);
  }
  return model;
}

inline ModelInterface model_with_output(const Shape& shape, const std::vector<std::string>& class_names = {}) {
  ModelInterface model = model_with({{"y", {DType::kFloat32, shape}}});
  model.class_names = class_names;
  return model;
}

inline ModelInterface detector_of(int64_t classes) {
  ModelInterface model = model_with({{"boxes", {DType::kFloat32, {200, 4}}},
                                     {"scores", {DType::kFloat32, {200}}},
                                     {"classes", {DType::kInt32, {200}}}});
  model.head_classes = classes;
  return model;
}

inline std::vector<Tensor> detector_outputs(const std::vector<Detection>& detections) {
  std::vector<float> corners;
  std::vector<float> scores;
  std::vector<int64_t> classes;
  for (const auto& [box, score, class_index] : detections) {
    for (const double corner : {box.left, box.top, box.right, box.bottom})
      corners.push_back(static_cast<float>(corner));
    scores.push_back(score);
    classes.push_back(class_index);
  }
  const int64_t count = std::ssize(detections);
  return {Tensor::of_floats({count, 4}, corners), Tensor::of_floats({count}, scores),
          Tensor::of_ints({count}, classes, DType::kInt32)};
}

inline TaskResult measure_task(const Task& task, const SampleSet& samples, const Outputs& candidate,
                               const Outputs& reference) {
  TaskMetric metric(task);
  observe_all(metric, samples, candidate, reference);
  return metric.result();
}

inline Image gray_image(int64_t width, int64_t height, std::vector<uint8_t> pixels = {}) {
  pixels.resize(width * height);
  return {.width = width, .height = height, .channels = 1, .pixels = std::move(pixels)};
}

}  // namespace omf::test
