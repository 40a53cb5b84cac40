#pragma once

#include "calibration/tasks/task.h"
#include "converter/host.h"
#include "format/keys.h"

namespace omf {

enum class InputFiles : uint8_t { kRaw, kArchive };

struct PredictOptions {
  std::string container, data;
  std::string output_dir;  ///< Gets each sample's outputs, as <stem>.npz.
  std::string draw_dir;    ///< Gets each picture with its answer drawn on it, as <stem>.svg.
  std::string precision;
  std::string backend;    ///< See load_options_for().
  std::string input_dir;  ///< Gets each sample's inputs, preprocessed and in the types of the ports.
  InputFiles input_files = InputFiles::kRaw;
  OpenKeys keys;
};

/// What a container made of one sample.
struct Prediction {
  std::string sample;
  const Task& task;             ///< Names the outputs and the classes.
  std::vector<Tensor> outputs;  ///< A quantized port gives the floats that it stands for.
  std::vector<Answer> answers;  ///< Those of the task. For a picture, boxes and points are in its own pixels.

  /// Consecutive steps with the same class or decision.
  struct Stretch {
    size_t first = 0, end = 0;
    std::string choice;
  };
  /// Set for a sequence, which is one prediction: its `outputs` are stacked, and `answers` is empty. Other tasks than
  /// those two have no stretches.
  std::optional<std::vector<Stretch>> stretches;
  std::optional<double> seconds_per_step;
};

/// Runs a container on samples, and hands over each result in their order. With several input shapes, an array runs on
/// the program that it fits, and a picture on the one nearest its size.
void predict(const PredictOptions& options, const Host& host, const std::function<void(const Prediction&)>& receive);

}  // namespace omf
