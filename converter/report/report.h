#pragma once

#include "calibration/metrics/metrics.h"
#include "converter/report/facts.h"
#include "converter/report/forms.h"
#include "format/container.h"
#include "optimizer/cost.h"
#include "quantizer/quantize.h"

/// What convert() and compare() find, as data. forms.h writes it out.
namespace omf {

/// Where the samples of a report come from.
enum class SampleOrigin : uint8_t { kEvaluation, kCalibration, kSynthetic };

struct OutputReport {
  std::string name;
  OutputAccuracy accuracy;
};

struct AccuracyReport {
  std::string reference = "the FP32 model";
  SampleOrigin origin = SampleOrigin::kSynthetic;
  size_t samples = 0;
  std::vector<OutputReport> outputs;
};

struct CalibrationReport {
  std::string method;  ///< Empty unless activations are quantized.
  size_t samples = 0;
  std::vector<RecipeStep> recipe;
};

struct GateResult {
  std::string flag, verdict;
  bool passed = false;
};

/// Everything that is known about a container. It holds no weights and no sample data.
struct Report {
  SourceFacts source;
  std::string container;  ///< Its path.
  ContainerInfo file;
  ModelFacts facts;
  std::optional<Estimate> estimate;
  CalibrationReport calibration;
  AccuracyReport accuracy;
  size_t traced_samples = 0;  ///< Those on which the error of each layer was measured.
  std::vector<std::string> warnings;
  std::vector<GateResult> gates;

  int64_t file_bytes() const { return static_cast<int64_t>(file.file_bytes); }
  bool passed() const { return std::ranges::all_of(gates, &GateResult::passed); }
};

}  // namespace omf
