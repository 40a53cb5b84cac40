#pragma once

#include "converter/options.h"
#include "converter/report/report.h"

/// Stage 2: the samples are found, and shared out among the input shapes.
namespace omf {

struct ShapeSamples {
  SampleSet calibration, evaluation;
  SampleSet reported;  ///< Those that the report is about, with their labels. Empty if only other shapes have samples.
};

struct OpenedSamples {
  std::vector<ShapeSamples> shapes;
  SampleOrigin origin = SampleOrigin::kSynthetic;  ///< Of the reported samples.
  std::optional<Preprocessing> preprocessing;      ///< Set if the model is given pictures.
  std::vector<std::string> class_names;

  /// The shape with the most calibration samples. The others take its decisions by name, and so share its weights.
  size_t calibrated_shape() const;
};

OpenedSamples open_samples(const ConvertOptions& options, const std::vector<Signature>& inputs, const Host& host,
                           Warnings& warnings);

/// Noise, for a job that has no real samples.
SampleSet stand_in_samples(const Signature& inputs);

}  // namespace omf
