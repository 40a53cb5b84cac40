#include "converter/stages/open_samples.h"

#include "calibration/samples/labels.h"
#include "runtime-lite/preprocess.h"

namespace omf {
namespace {

/// One set per shape. They are empty if no path is given.
std::vector<SampleSet> open_if_given(const std::string& path, const std::vector<Signature>& inputs,
                                     const Preprocessing& steps) {
  return path.empty() ? std::vector<SampleSet>(inputs.size()) : SampleSet::open(path, inputs, steps);
}

void check_preprocessing(const Preprocessing& steps, const ImageOptions& given, const std::vector<Signature>& inputs,
                         Warnings& warnings) {
  for (const Signature& shape : inputs) {
    require(shape.types.size() == 1, "image preprocessing needs a model with one input; give .npz samples instead");
    check_image_input(steps, shape.types.front());
  }
  if (!inputs.front().types.front().is_real()) return;
  if (given.mean.empty() && given.deviation.empty())
    warnings.add("without --mean and --std, pixels reach the model as 0 to 255");
  if (!given.deviation.empty() && given.deviation.front() < 1)
    warnings.add("--mean and --std are on the 0 to 255 scale: torchvision's 0.229 is 58.395");
}

SampleOrigin origin_of_reported(const ConvertOptions& options) {
  if (!options.eval.empty()) return SampleOrigin::kEvaluation;
  return options.calib.empty() ? SampleOrigin::kSynthetic : SampleOrigin::kCalibration;
}

SampleSet reported_samples(SampleOrigin origin, const ShapeSamples& samples, const Signature& inputs) {
  if (origin == SampleOrigin::kEvaluation) return samples.evaluation;
  return origin == SampleOrigin::kCalibration ? samples.calibration : stand_in_samples(inputs);
}

}  // namespace

size_t OpenedSamples::calibrated_shape() const {
  const auto count = [](const ShapeSamples& shape) { return shape.calibration.size(); };
  return std::ranges::max_element(shapes, {}, count) - shapes.begin();
}

SampleSet stand_in_samples(const Signature& inputs) {
  constexpr size_t kCount = 4;  // Noise shows that the container runs. More of it would show no more.
  return SampleSet::synthetic(inputs, kCount);
}

OpenedSamples open_samples(const ConvertOptions& options, const std::vector<Signature>& inputs, const Host& host,
                           Warnings& warnings) {
  ImageOptions image = options.image;
  if (options.ports.input_layout) image.layout = options.ports.input_layout;  // The inputs have been moved to it.
  const Preprocessing steps = image.resolve(inputs.front());
  const std::vector<SampleSet> calibration = open_if_given(options.calib, inputs, steps);
  const std::vector<SampleSet> evaluation = open_if_given(options.eval, inputs, steps);

  OpenedSamples opened{.origin = origin_of_reported(options)};
  if (options.image.any() || calibration.front().has_pictures() || evaluation.front().has_pictures()) {
    check_preprocessing(steps, options.image, inputs, warnings);
    opened.preprocessing = steps;
  }
  if (!options.class_names.empty()) opened.class_names = read_class_names(options.class_names);
  require(options.labels.empty() || opened.origin != SampleOrigin::kSynthetic, "--labels needs samples; give --eval");

  for (size_t index = 0; index < inputs.size(); ++index) {
    ShapeSamples shape{.calibration = calibration[index].with_cache(host.cache),
                       .evaluation = evaluation[index].with_cache(host.cache)};
    shape.reported = reported_samples(opened.origin, shape, inputs[index]);
    if (shape.reported.empty()) {
      warnings.add(
          cat("no sample fits the shape ", to_string(inputs[index].types.front().shape), ", so it was not measured"));
    }
    if (!options.labels.empty())
      shape.reported = shape.reported.with_labels(read_labels(options.labels, shape.reported, opened.class_names));
    opened.shapes.push_back(std::move(shape));
  }
  return opened;
}

}  // namespace omf
