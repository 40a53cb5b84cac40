#pragma once

#include "converter/options.h"
#include "converter/report/report.h"

namespace omf {

struct CompareOptions {
  std::string model, container, data, labels;
  std::string expected;        ///< A folder of outputs, named like the samples, to use in place of the FP32 model's.
  std::string device_outputs;  ///< Another such folder, to use in place of the container's.
  FixedInputs fixed_inputs;    ///< As at conversion.
  int64_t max_trips = kDefaultMaxTrips;  ///< Likewise.
  std::vector<std::string> reports;
  std::string backend;  ///< See load_options_for().
  std::string precision;
  DeviceOptions device;
  CheckOptions check;
  OpenKeys keys;
};

/// The accuracy report for an existing container, or for an exported ONNX or TFLite file.
Report compare(const CompareOptions& options, const Host& host = {});

}  // namespace omf
