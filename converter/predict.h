#pragma once

#include "converter/options.h"

namespace omf {

struct PredictOptions {
  std::string container, data, output_dir;
  OpenKeys keys;
};

/// Runs a container on samples. `print` gets a summary of each, in order: the best classes, or each output's range.
/// With several input shapes, an array runs on the program that it fits, and a picture on the one nearest its size.
void predict(const PredictOptions& options, const Host& host, const std::function<void(const std::string&)>& print);

}  // namespace omf
