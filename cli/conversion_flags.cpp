#include "cli/conversion_flags.h"

#include "format/limits.h"
#include "optimizer/soc.h"
#include "runtime-lite/executable.h"
#include "support/text.h"

namespace omf {
namespace {

/// Reads "stretch", "center-crop:256" or "letterbox:114".
ResizeOptions parse_resize(const std::string& text) {
  const size_t colon = text.find(':');
  ResizeOptions resize;
  choice(resize.fit, kFits).take(text.substr(0, colon));
  if (colon == std::string::npos) return resize;

  const bool crops = resize.fit == Fit::kCenterCrop;
  const int64_t most = crops ? INT32_MAX : UINT8_MAX;
  const std::optional<int64_t> number = parse_integer(text.substr(colon + 1));
  require(resize.fit != Fit::kStretch && number && 0 <= *number && *number <= most, text,
          " is not valid; write center-crop:256 for a short side, or letterbox:114 for a gray level");
  if (crops) {
    resize.short_side = static_cast<int32_t>(*number);
  } else {
    resize.pad_value = static_cast<uint8_t>(*number);
  }
  return resize;
}

Target task_choice(std::optional<TaskKind>& task) {
  std::vector<std::string> names;
  names.reserve(kTaskNames.size());
  for (const auto& [name, kind] : kTaskNames) names.emplace_back(name);
  return {.take = [&task, names](const std::string& text) { task = kTaskNames[parse_choice(text, names)].second; },
          .hints = names};
}

Flags head_flag(std::optional<HeadSpec>& head) {
  const Target name_or_model{.take = [&head](const std::string& text) { head = parse_head(text); },
                             .hints = head_names(),
                             .path_use = PathUse::kReadIfModel};
  return {{"--postprocess", "HEAD", name_or_model,
           cat("Append ", join(head_names()), " (each with [:KEY=VALUE,...]) or an .onnx file")}};
}

Flags container_flags(ConvertOptions& options) {
  const Target each_shape{
      .take =
          [&options](const std::string& text) {
            options.input_shapes.push_back(parse_input_shapes(text, &options.dimensions.ranged_axes));
          },
      .repeatable = true};
  return {{"-o,--output", "FILE", path_to_write(options.output), "Default: the model's name with .omf"},
          {"--input-shape", "SHAPES", each_shape, "Like \"a:1,3,224,224;b:1,4\"; repeat it for several shapes"},
          {"--model-version", "N", integer(options.model_version, 0, INT64_MAX),
           "Your number for this model, which the signature covers"},
          {"--class-names", "FILE", path_to_read(options.class_names), "One per line; stored, and shown by `run`"},
          {"--no-compress", "", into(options.compress, false),
           "Store weights as they are, so that the file can be mapped"}};
}

Target prune_target(PruneOptions& prune) {
  const auto take = [&prune](const std::string& text) {
    prune =
        text == "auto" ? PruneOptions{.as_far_as_gates_allow = true} : PruneOptions{.share = parse_real(text, 0, 1)};
  };
  return {.take = take, .hints = {"auto"}};
}

Flags quantization_flags(ConvertOptions& options) {
  return {
      {"--quant", "MODE", choice(options.quant, kQuantModes), "none (default), fp16, int8, weight-int8 or weight-int4"},
      {"--fp16-arithmetic", "", into(options.fp16_arithmetic), "With --quant=fp16, also multiply in FP16 on ARMv8.2"},
      {"--prune", "X", prune_target(options.prune),
       "Remove that share of the compute, or with auto as much as the gates allow"},
      {"--calib", "PATH", path_to_read(options.calib), "Calibration samples: pictures, sound, .npy, .npz or .bin"},
      {"--calib-method", "NAME", choice(options.calib_method, kCalibrationMethods),
       "auto (default), minmax, kl, percentile or mse"},
      {"--keep-float", "PATTERN", into(options.keep_float), "Do not quantize these layers; may be repeated"},
      {"--max-float-share", "X", real(options.max_float_share, 0, 1),
       "Share of the compute that auto may leave in float; default 0.05, or what a gate needs"},
      {"--for-export", "FORMAT", choice(options.for_export, kExportFormats),
       "Round just as an export to onnx, ascend, ms or tflite will, so that the verdict holds for it"},
      {"--save-quant-params", "FILE", path_to_write(options.save_quant_params),
       "Write the quantization parameters as JSON"},
      {"--quant-params", "FILE", path_to_read(options.quant_params), "Use such parameters in place of calibration"}};
}

Flags image_flags(ImageOptions& image) {
  const Target resize{.take = [&image](const std::string& text) { image.resize = parse_resize(text); },
                      .hints = names_in(kFits)};
  return {{"--mean", "LIST", comma_list(image.mean), "Subtracted from pixels, on the 0-255 scale"},
          {"--std", "LIST", comma_list(image.deviation), "Divides pixels, on the 0-255 scale"},
          {"--color", "ORDER", choice(image.color, kColors), "rgb, bgr or gray"},
          {"--resize", "MODE", resize, "stretch (default), center-crop[:SHORT_SIDE] or letterbox[-center][:GRAY]"},
          {"--layout", "LAYOUT", choice(image.layout, kLayouts), "nchw or nhwc"}};
}

Flags sound_flags(SoundOptions& sound) {
  constexpr int64_t kHighestRate = 768'000;
  const Target features{.take = [&sound](const std::string& text) { sound.features = FeatureRecipe::parse(text); },
                        .hints = FeatureRecipe::names()};
  return {
      {"--sample-rate", "HZ", integer(sound.sample_rate, 1, kHighestRate), "The model hears mono sound at this rate"},
      {"--hop", "N", integer(sound.hop, 1, INT32_MAX), "Run it every N samples. Default: once, on the start of a clip"},
      {"--features", "NAME", features, cat(join(FeatureRecipe::names()), " (each with [:KEY=VALUE,...])")}};
}

Flags port_flags(PortOptions& ports) {
  return {{"--input-type", "TYPE", choice(ports.input_type, kPortTypes), "fp32, fp16, or quantized to uint8 or int8"},
          {"--output-type", "TYPE", choice(ports.output_type, kPortTypes), "The same, for outputs"},
          {"--input-layout", "LAYOUT", choice(ports.input_layout, kLayouts),
           "nchw or nhwc, if not the one that the model reads"}};
}

}  // namespace

Target input_shapes(InputShapes& shapes, DimensionChoices& dimensions) {
  return {.take = [&](const std::string& text) { shapes = parse_input_shapes(text, &dimensions.ranged_axes); }};
}

Flags dimension_flag(DimensionChoices& dimensions) {
  const Target each{.take = [&dimensions](const std::string& text) { parse_dimension(text, dimensions); },
                    .repeatable = true};
  return {
      {"--dim", "NAME=SIZE", each, "A named dimension's size: N, or A,B,C for several, or LOW..HIGH[:STEP] for all"}};
}

Flags length_flag(NamedLengths& lengths, const char* help) {
  const Target each{.take = [&lengths](const std::string& text) { parse_length_of_dimension(text, lengths); },
                    .repeatable = true};
  return {{"--dim", "NAME=N", each, help}};
}

Flags import_flags(FixedInputs& fixed, int64_t& max_trips) {
  const Target each_input{.take = [&fixed](const std::string& text) { parse_fixed_input(text, fixed); },
                          .repeatable = true,
                          .path_use = PathUse::kReadIfArray};
  return {{"--set-input", "NAME=VALUE", each_input, "Fix an input to numbers or a .npy file; may be repeated"},
          {"--max-trips", "N", integer(max_trips, 1, limits::kTrips),
           cat("The bound for a loop that has none of its own. Default: ", kDefaultMaxTrips)}};
}

Flags state_flag(std::vector<StatePattern>& states) {
  const Target each_pair{.take = [&states](const std::string& text) { states.push_back(StatePattern::parse(text)); },
                         .repeatable = true};
  return {{"--state", "INPUT=OUTPUT", each_pair, "Feed that output back; * matches alike in both; may be repeated"}};
}

Flags graph_flags(std::string& soc, std::vector<std::string>& outputs, std::vector<std::string>& cpu_nodes) {
  Target name_or_profile = into(soc, built_in_socs());
  name_or_profile.path_use = PathUse::kReadIfJson;
  return {{"--soc", "NAME", name_or_profile, cat(join(built_in_socs()), " or a .json profile. Default: cpu")},
          {"--outputs", "NAMES", comma_list(outputs), "Cut the graph at these tensors"},
          {"--cpu-nodes", "PATTERN", into(cpu_nodes),
           "Keep nodes off the NPU, by name or source operator; may be repeated"}};
}

Flags report_flags(std::string& labels, std::vector<std::string>& reports, CheckOptions& check) {
  Gates& gates = check.gates;
  return {
      {"--task", "NAME", task_choice(check.task), cat(join(task_choice(check.task).hints), ". Default: guessed")},
      {"--labels", "PATH", path_to_read(labels),
       "The truth: a list, CSV or COCO file, or a folder of classes, boxes or masks"},
      {"--report", "FILE", path_to_write(reports), "Write a .json, .html or .md report; may be repeated"},
      {"--thumbnails", "", into(check.thumbnails), "Show the worst samples in the .html report, with both answers"},
      {"--min-agreement", "X", real(gates.min_agreement, 0, 1),
       "Exit 3 if the answers agree less with the float model's"},
      {"--min-metric", "X", real(gates.min_metric, 0, 1), "Exit 3 if the metric on the labels is lower"},
      {"--max-metric-drop", "X", real(gates.max_metric_drop, 0, 1),
       "Exit 3 if it falls by more from the float model's"},
      {"--min-cosine", "X", real(gates.min_cosine, -1, 1), "Exit 3 if any output's mean cosine or fidelity is lower"},
      {"--min-npu-share", "X", real(gates.min_npu_share, 0, 1), "Exit 3 if less of the compute is on the NPU"},
      {"--max-size", "SIZE", byte_size(gates.max_size), "Exit 3 if the file is larger, like 7MB"},
      {"--max-memory", "SIZE", byte_size(gates.max_memory), "Exit 3 if weights plus arena are larger"}};
}

Flags threads_flag(int& threads) {
  return {{"--threads", "N", integer(threads, 1, kMostThreads), "Default: all cores. Results do not depend on it"}};
}

Flags backend_flag(std::string& backend) {
  const auto take = [&backend](const std::string& text) {
    backend = backend_names()[parse_choice(text, backend_names())];
  };
  return {{"--backend",
           "NAME",
           {.take = take, .hints = backend_names()},
           "simulated-npu (the default), cpu, nnrt, opencl, or best of NPU, GPU and CPU"}};
}

Flags precision_flag(std::string& precision) {
  return {{"--precision", "NAME", into(precision), "Which of a bundle's precisions. Default: the first"}};
}

Flags device_flags(DeviceOptions& device) {
  return {{"--device", "URL", into(device.url), "Have `omforge serve` at https://HOST:PORT do the runs"},
          {"--device-cert", "FILE", path_to_read(device.certificate_file), "Its certificate, or that of its authority"},
          {"--token-file", "FILE", path_to_read(device.token_file), "Its token (or set OMFORGE_TOKEN)"},
          {"--upload", "", into(device.uploads), "Send it the container first"}};
}

Flag container_argument(std::string& path) { return {"file", "", path_to_read(path), "The container", kRequired}; }

Flags convert_flags(ConvertOptions& options, KeyFlags& keys, int& threads) {
  const Flags eval{{"--eval", "PATH", path_to_read(options.eval), "Samples for the report. Default: those of --calib"}};
  return container_flags(options) + dimension_flag(options.dimensions) +
         import_flags(options.fixed_inputs, options.max_trips) + state_flag(options.states) +
         graph_flags(options.soc, options.outputs, options.cpu_nodes) + quantization_flags(options) +
         image_flags(options.image) + sound_flags(options.sound) + port_flags(options.ports) +
         head_flag(options.postprocess) + eval + report_flags(options.labels, options.reports, options.check) +
         keys.writer_flags() + threads_flag(threads);
}

}  // namespace omf
