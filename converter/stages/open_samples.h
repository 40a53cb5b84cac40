#pragma once

#include "converter/stages/prepare.h"

/// Stage 2: the samples are found, shared out among the input shapes, and labelled for the model's task.
namespace omf {

struct ShapeSamples {
  Task task;
  // These three are for the prepared graph, so a model with state gets it as further inputs.
  SampleSet calibration, evaluation;
  SampleSet reported;  ///< Those that the report is about, with their labels. Empty if only other shapes have samples.
  SampleSet checked;   ///< The same for the container and the imported model, which carry their own state.
};

struct OpenedSamples {
  std::vector<ShapeSamples> shapes;
  SampleOrigin origin = SampleOrigin::kSynthetic;  ///< Of the reported samples.
  std::optional<Preprocessing> preprocessing;      ///< Set if the model is given pictures.
  std::optional<SoundInput> sound;
  bool task_was_guessed = false;
  bool evaluation_repeats_calibration = false;  ///< Some files are among both.

  /// The shape with the most calibration samples. The others take its decisions by name, and so share its weights.
  size_t calibrated_shape() const;
};

OpenedSamples open_samples(const ConvertOptions& options, const PreparedModel& model, const Host& host,
                           Warnings& warnings);

/// Tells the user, once each, what there is to know about how the samples were found and are read.
void pass_on_notes(const std::vector<SampleSet>& sets, const Host& host, Warnings& warnings);

SampleSet with_labels_if_given(const std::string& path, const std::optional<OwnMetric>& metric,
                               const SampleSet& samples, const Task& task);

/// Noise, for a job that has no real samples.
SampleSet stand_in_samples(const Signature& inputs);

}  // namespace omf
