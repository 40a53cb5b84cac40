#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "calibration/samples/samples.h"
#include "calibration/statistics/range_rules.h"
#include "calibration/tasks/own_metric.h"
#include "converter/frontend/inputs.h"
#include "converter/host.h"
#include "converter/postprocess/head_spec.h"
#include "converter/sound/sound_options.h"
#include "format/keys.h"
#include "optimizer/states.h"

/// What a conversion is asked to do. docs/command-line.md explains each option under the name of its flag.
namespace omf {

enum class QuantMode : uint8_t {
  kNone,
  kFp16,        ///< Weights are stored as FP16.
  kWeightInt8,  ///< Weights are stored as INT8, and activations stay float.
  kInt8,        ///< Weights and activations.
  kWeightInt4,  ///< Weights are packed in 4 bits, and activations stay float.
};

enum class ExportFormat : uint8_t {
  kOnnx,           ///< Standard, with QuantizeLinear and DequantizeLinear where the model is quantized.
  kAscend,         ///< ONNX as Huawei's compiler ATC takes a quantized model.
  kMindSporeLite,  ///< A .ms file.
  kTflite,         ///< For LiteRT.
};

struct PruneOptions {
  double share = 0;  ///< Of the multiply-accumulates.
  bool as_far_as_gates_allow = false;

  bool is_wanted() const { return share > 0 || as_far_as_gates_allow; }
};

/// How a picture is brought to the input's size. The fields are those of Preprocessing.
struct ResizeOptions {
  Fit fit = Fit::kStretch;
  int32_t short_side = 0;
  uint8_t pad_value = 0;
};

/// How pictures become the model's input. What is left out is worked out from that input.
struct ImageOptions {
  std::vector<float> mean, deviation;
  std::optional<Color> color;
  std::optional<ResizeOptions> resize;
  std::optional<Layout> layout;  ///< The one that the source model reads.

  bool any() const { return !mean.empty() || !deviation.empty() || color || resize || layout; }
  Preprocessing resolve(const Signature& inputs) const;
};

/// How the container's inputs and outputs are held. What is left out stays as in the source model.
struct PortOptions {
  std::optional<DType> input_type, output_type;
  std::optional<Layout> input_layout;

  /// Whether some port has 8 bits, and so needs a range from calibration.
  bool are_quantized() const;
};

/// What a container is held to. One that misses a gate is not written.
struct Gates {
  std::optional<double> min_cosine;
  std::optional<int64_t> max_size, max_memory;
  std::optional<double> min_npu_share;
  std::optional<double> min_agreement, min_metric, max_metric_drop;

  bool need_labels() const { return min_metric || max_metric_drop; }
  bool judge_accuracy() const { return min_cosine || min_agreement || need_labels(); }
};

/// How a container is measured and judged, in a conversion or afterwards.
struct CheckOptions {
  std::optional<TaskKind> task;  ///< Guessed if it is left out.
  Gates gates;
  bool thumbnails = false;
  std::optional<OwnMetric> metric;  ///< It takes the place of labels. No flag sets it, so no batch job has one.
};

struct ConvertOptions {
  // The source model.
  std::string model;
  std::vector<InputShapes> input_shapes;  ///< One program is made for each.
  std::vector<std::string> outputs;       ///< Tensors to cut the graph at.
  FixedInputs fixed_inputs;
  int64_t max_trips = kDefaultMaxTrips;
  std::vector<StatePattern> states;
  DimensionChoices dimensions;

  // The target.
  std::string soc = "cpu";
  std::vector<std::string> cpu_nodes;  ///< Globs.
  PortOptions ports;
  std::optional<HeadSpec> postprocess;
  std::optional<ExportFormat> for_export;

  // Quantization.
  QuantMode quant = QuantMode::kNone;
  bool fp16_arithmetic = false;
  std::optional<RangeRule> calib_method;  ///< Unset for the whole recipe, which flags call "auto".
  std::vector<std::string> keep_float;    ///< Globs.
  std::optional<double> max_float_share;  ///< See RecipeBudget.
  std::string quant_params;
  PruneOptions prune;

  // Samples, and what is measured on them.
  std::string calib, eval, labels, class_names;
  ImageOptions image;
  SoundOptions sound;
  CheckOptions check;

  // What is written.
  std::string output, save_quant_params;
  std::vector<std::string> reports;
  uint64_t model_version = 0;
  SealKeys keys;
  bool compress = true;

  std::string container_path() const;
  /// How pictures become these inputs, which have been moved to the layout that `ports` asks for.
  Preprocessing preprocessing_for(const Signature& inputs) const;
};

/// Throws a usage error for options that contradict each other or are out of range.
void check_options(const ConvertOptions& options);
void check_options(const CheckOptions& options, const std::string& labels, const std::vector<std::string>& reports);

/// Throws if one of the files to write could not be, or would replace a file that is read, or another of them.
void check_destinations(const ConvertOptions& options);

/// Every option that can change what a conversion makes, apart from the content of files and the keys.
nlohmann::json settings_of(const ConvertOptions& options);

}  // namespace omf
