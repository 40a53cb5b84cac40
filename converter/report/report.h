#pragma once

#include "calibration/metrics/error_over_time.h"
#include "calibration/metrics/fidelity.h"
#include "calibration/metrics/metrics.h"
#include "calibration/tasks/task_metric.h"
#include "converter/report/facts.h"
#include "converter/report/forms.h"
#include "converter/stages/backend_use.h"
#include "converter/stages/remote_device.h"
#include "format/container.h"
#include "optimizer/cost.h"
#include "quantizer/quantize.h"

/// What convert() and compare() find, as data. forms.h writes it out.
namespace omf {

/// Where the samples of a report come from.
enum class SampleOrigin : uint8_t { kEvaluation, kCalibration, kSynthetic };

/// What computed the outputs that a report judges.
enum class OutputSource : uint8_t {
  kContainer,
  kExportedFile,  ///< In our runtime.
  kDevice,        ///< They were read from files.
};

struct OutputReport {
  std::string name;
  OutputAccuracy accuracy;
  Fidelity fidelity;
  ErrorCurve over_time;
};

/// What was measured at one input shape.
struct ShapeAccuracy {
  std::string shape;   ///< As ShapeFacts::name.
  size_t samples = 0;  ///< If none fits the shape, the rest is empty.
  TaskResult task;
  bool reference_is_at_chance = false;  ///< On the labels.
  std::vector<OutputReport> outputs;    ///< The model's own, in front of any head.
};

/// A sample on which the container does badly, with both answers.
struct Thumbnail {
  struct Side {
    std::string text;
    std::string svg;  ///< Empty if the sample is no picture.
  };

  std::string sample;
  double agreement = 0;
  Side reference, container;
};

struct AccuracyReport {
  std::string reference = "the FP32 model";
  OutputSource source = OutputSource::kContainer;
  SampleOrigin origin = SampleOrigin::kSynthetic;
  bool used_in_search = false;  ///< Whether these samples influenced any choice, so that the figures may flatter.
  bool task_was_guessed = false;

  std::vector<ShapeAccuracy> shapes;
  // Over all the shapes. The task's figures and each fidelity are those of the worst shape.
  size_t samples = 0;
  size_t sequences = 0;  ///< That the samples are the steps of. 0 if they all stand alone.
  TaskResult task;
  std::vector<OutputReport> outputs;

  std::optional<double> seconds_per_step;  ///< For sound with a hop.
  std::vector<Thumbnail> thumbnails;       ///< Only on request, since they are sample data.

  /// Noise shows that a container runs, and says nothing about how it does on real data.
  bool is_unverified() const { return origin == SampleOrigin::kSynthetic; }
};

struct CalibrationReport {
  std::string method;  ///< Empty unless activations are quantized, or 4-bit weights were fitted to samples.
  size_t samples = 0;
  size_t held_back_samples = 0;  ///< Those of them on which the recipe was judged, if it could spare any.
  std::vector<RecipeStep> recipe;
  FloatShares float_shares;          ///< At the calibrated shape.
  bool budget_ended_search = false;  ///< The recipe would have left more in float, but for --max-float-share.
};

struct PruningReport {
  double share = 0;  ///< Of the multiply-accumulates, that was removed.
  int64_t multiply_accumulates_before = 0;
  int64_t channels_removed = 0;  ///< One that several layers share, as in a residual sum, counts once.
};

struct GateResult {
  std::string flag, verdict;
  bool passed = false;
};

/// Everything that is known about a container. It holds no weights and, but for thumbnails, no sample data.
struct Report {
  SourceFacts source;
  std::string container;  ///< Its path.
  ContainerInfo file;
  ModelFacts facts;
  std::optional<Estimate> estimate;
  CalibrationReport calibration;
  std::optional<PruningReport> pruning;
  AccuracyReport accuracy;
  std::optional<DeviceReport> device;  ///< If another machine has done the runs.
  std::vector<BackendUse> backends;    ///< Per shape. Only compare() has them.
  size_t traced_samples = 0;           ///< Those on which the error of each layer was measured.
  std::vector<std::string> warnings;
  std::vector<GateResult> gates;

  int64_t file_bytes() const { return static_cast<int64_t>(file.file_bytes); }
  bool npu_was_simulated() const {
    if (accuracy.source == OutputSource::kDevice) return false;
    return backends.empty() ? facts.first_shape().npu_partitions() > 0 : backends.front().simulates_npu;
  }
  bool passed() const { return std::ranges::all_of(gates, &GateResult::passed); }
};

}  // namespace omf
