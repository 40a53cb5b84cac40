#include "converter/options.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "calibration/samples/input_folders.h"
#include "converter/report/forms.h"
#include "support/file_guard.h"
#include "support/text.h"

namespace omf {
namespace {

void check_usage(bool valid, const char* message) {
  if (!valid) fail_as(ErrorKind::kUsage, message);
}

bool has_eight_bits(const std::optional<DType>& type) { return type == DType::kUint8 || type == DType::kInt8; }

template <class Value>
nlohmann::json or_null(const std::optional<Value>& value) {
  return value ? nlohmann::json(*value) : nlohmann::json();
}

/// The lengths of the axes that would hold a picture's channels under each layout, or 0 if there is no such input.
struct ChannelCandidates {
  int64_t if_nchw = 0, if_nhwc = 0;

  explicit ChannelCandidates(const Signature& inputs) {
    if (inputs.types.empty()) return;
    const Shape& shape = inputs.types[main_picture_input(inputs)].shape;
    if (shape.size() < 3) return;
    if_nchw = shape[shape.size() - 3];
    if_nhwc = shape.back();
  }

  /// ONNX's own layout, unless only the other one would give a gray or a color picture.
  Layout likely_layout() const {
    const auto suits_pictures = [](int64_t channels) { return channels == 1 || channels == 3; };
    return !suits_pictures(if_nchw) && suits_pictures(if_nhwc) ? Layout::kNhwc : Layout::kNchw;
  }
};

void check_compression(const ConvertOptions& options) {
  const bool reads_parameters = !options.quant_params.empty();
  const bool has_integer_weights = options.quant != QuantMode::kNone && options.quant != QuantMode::kFp16;
  const bool may_prune = options.prune.is_wanted() || (reads_parameters && !options.calib.empty());
  check_usage(has_integer_weights || may_prune || (!reads_parameters && options.save_quant_params.empty()),
              "--quant-params and --save-quant-params need --quant=int8, weight-int8 or weight-int4, or a model that "
              "is pruned with --calib");
  check_usage(!options.for_export || options.quant != QuantMode::kWeightInt4,
              "no export has 4-bit weights; with --for-export, choose --quant=weight-int8");
  if (!options.prune.is_wanted()) return;
  check_usage(!options.calib.empty(), "--prune needs --calib, the samples that the remaining layers are fitted to");
  check_usage(!reads_parameters, "--quant-params says which channels stay; leave --prune out");
  check_usage(!options.prune.as_far_as_gates_allow || options.check.gates.judge_accuracy(),
              "--prune=auto needs --min-cosine, --min-agreement, --min-metric or --max-metric-drop");
}

}  // namespace

Preprocessing ImageOptions::resolve(const Signature& inputs) const {
  const ChannelCandidates candidates(inputs);
  Preprocessing steps;
  steps.layout = layout.value_or(candidates.likely_layout());
  const int64_t channels = steps.layout == Layout::kNhwc ? candidates.if_nhwc : candidates.if_nchw;
  steps.color = color.value_or(channels == 1 ? Color::kGray : Color::kRgb);
  if (resize) {
    steps.fit = resize->fit;
    steps.short_side = resize->short_side;
    steps.pad_value = resize->pad_value;
  }
  if (!mean.empty()) steps.mean = mean;
  if (!deviation.empty()) steps.deviation = deviation;
  return steps;
}

bool PortOptions::are_quantized() const { return has_eight_bits(input_type) || has_eight_bits(output_type); }

void check_options(const CheckOptions& options, const std::string& labels, const std::vector<std::string>& reports) {
  check_usage(!options.gates.need_labels() || !labels.empty() || options.metric,
              "--min-metric and --max-metric-drop need --labels");
  const auto is_page = [](const std::string& path) { return report_form(path) == ReportForm::kHtml; };
  check_usage(!options.thumbnails || std::ranges::any_of(reports, is_page), "--thumbnails needs --report FILE.html");
}

void check_options(const ConvertOptions& options) {
  const Gates& gates = options.check.gates;
  const bool has_real_samples = !options.calib.empty() || !options.eval.empty();
  check_usage(has_real_samples || !(gates.min_agreement || gates.need_labels()),
              "--min-agreement, --min-metric and --max-metric-drop need real samples; give --eval");
  check_usage(has_real_samples || !options.check.metric, "a metric needs real samples; give --eval");
  check_options(options.check, options.labels, options.reports);
  check_usage(!options.postprocess || options.ports.output_type.value_or(DType::kFloat32) == DType::kFloat32,
              "the outputs of --postprocess keep their types; leave --output-type out");
  check_usage(!options.for_export || !options.dimensions.has_ranges(),
              "an export has fixed shapes; with --for-export, list sizes in place of a range: --dim NAME=A,B,C");
  check_usage(!options.for_export || !options.fp16_arithmetic, "no export has --fp16-arithmetic; leave it out");
  check_compression(options);
  check_usage(!options.fp16_arithmetic || options.quant == QuantMode::kFp16, "--fp16-arithmetic needs --quant=fp16");
  const SoundOptions& sound = options.sound;
  check_usage(sound.sample_rate > 0 || (sound.hop == 0 && !sound.features), "--hop and --features need --sample-rate");
  check_usage(sound.sample_rate == 0 || !(options.image.any() || options.ports.input_layout),
              "the flags for pictures do not go with --sample-rate; --features has the keys mean, std and time");
  check_usage(!options.ports.are_quantized() || !options.calib.empty(),
              "8-bit inputs and outputs need --calib, which gives their ranges");
  for (const float value : options.image.mean) check_usage(std::isfinite(value), "--mean must be finite");
  for (const float value : options.image.deviation)
    check_usage(std::isnormal(value) && value > 0, "--std must be positive");
}

std::string ConvertOptions::container_path() const {
  return output.empty() ? std::filesystem::path(model).replace_extension(".omf").string() : output;
}

Preprocessing ConvertOptions::preprocessing_for(const Signature& inputs) const {
  ImageOptions moved = image;
  if (ports.input_layout) moved.layout = ports.input_layout;
  return moved.resolve(inputs);
}

nlohmann::json settings_of(const ConvertOptions& options) {
  // Taken apart like this, a new option does not compile until it is accounted for.
  [[maybe_unused]] const auto& [model, input_shapes, outputs, fixed_inputs, max_trips, states, dimensions, soc,
                                cpu_nodes, ports, postprocess, for_export, quant, fp16_arithmetic, calib_method,
                                keep_float, max_float_share, quant_params, prune, calib, eval, labels, class_names,
                                image, sound, check, output, save_quant_params, reports, model_version, keys,
                                compress] = options;
  const auto& [input_type, output_type, input_layout] = ports;
  const auto& [mean, deviation, color, resize, layout] = image;
  const auto& [fit, short_side, pad_value] = resize.value_or(ResizeOptions{});
  const auto& [task, gates, thumbnails, metric] = check;
  ensure(!metric, "a function cannot be part of a fingerprint");
  const auto& [min_cosine, max_size, max_memory, min_npu_share, min_agreement, min_metric, max_metric_drop] = gates;

  const auto& [sample_rate, hop, features] = sound;
  std::vector<std::string> state_texts(states.size());
  std::ranges::transform(states, state_texts.begin(), &StatePattern::text);

  using nlohmann::json;
  return {{"graph", json::array({input_shapes, outputs, cpu_nodes, fixed_inputs, max_trips})},
          {"dimensions", dimensions.as_text()},
          {"ports", json::array({or_null(input_type), or_null(output_type), or_null(input_layout)})},
          {"quantization", json::array({quant, or_null(calib_method), keep_float, or_null(max_float_share)})},
          {"arithmetic", fp16_arithmetic},
          {"export", json::array({or_null(for_export), soc.ends_with(".json") ? "" : soc})},
          {"pruning", json::array({prune.share, prune.as_far_as_gates_allow})},
          {"image", json::array({mean, deviation, or_null(color), or_null(layout)})},
          {"streams", json::array({state_texts, sample_rate, hop, features ? features->text : ""})},
          {"resize", json::array({resize.has_value(), fit, short_side, pad_value})},
          {"gates", json::array({or_null(min_cosine), or_null(max_size), or_null(max_memory), or_null(min_npu_share)})},
          {"task", json::array({or_null(task), postprocess ? to_string(*postprocess) : "", thumbnails})},
          {"task gates", json::array({or_null(min_agreement), or_null(min_metric), or_null(max_metric_drop)})},
          {"products", json::array({model_version, compress, reports.empty(), save_quant_params.empty()})}};
}

}  // namespace omf
