#pragma once

#include "converter/host.h"
#include "format/container.h"

namespace omf {

struct PredictOptions {
  std::string container, data, output_dir;
  OpenKeys keys;
};

/// What a container made of one sample.
struct Prediction {
  std::string sample;
  std::vector<std::pair<std::string, Tensor>> outputs;  ///< By name. A quantized port gives the floats it stands for.
  const std::vector<std::string>& class_names;
};

/// Runs a container on samples, and hands over each result in their order. With several input shapes, an array runs on
/// the program that it fits, and a picture on the one nearest its size.
void predict(const PredictOptions& options, const Host& host, const std::function<void(const Prediction&)>& receive);

}  // namespace omf
