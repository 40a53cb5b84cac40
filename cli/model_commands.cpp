#include <filesystem>

#include "cli/config.h"
#include "cli/context.h"
#include "converter/compare.h"
#include "converter/convert.h"
#include "converter/frontend/onnx/import.h"
#include "converter/inspect.h"
#include "optimizer/soc.h"
#include "support/text.h"

namespace omf {
namespace {

Flags graph_flags(std::string& soc, std::vector<std::string>& outputs, std::vector<std::string>& cpu_nodes) {
  return {
      {"--soc", "NAME", into(soc, built_in_socs()), cat(join(built_in_socs()), " or a .json profile. Default: cpu")},
      {"--outputs", "NAMES", comma_list(outputs), "Cut the graph at these tensors"},
      {"--cpu-nodes", "PATTERN", into(cpu_nodes), "Keep nodes off the NPU, by name or ONNX operator; may be repeated"}};
}

Flags quantization_flags(ConvertOptions& o) {
  return {{"--quant", "MODE", into(o.quant, {"none", "fp16", "int8", "weight-int8"}),
           "none (default), fp16, int8 or weight-int8"},
          {"--calib", "PATH", into(o.calib), "Calibration samples: pictures, .npy, .npz or .bin"},
          {"--calib-method", "NAME", into(o.calib_method, {"auto", "minmax", "kl", "percentile", "mse"}),
           "auto (default), minmax, kl, percentile or mse"},
          {"--keep-float", "PATTERN", into(o.keep_float), "Do not quantize these layers; may be repeated"},
          {"--save-quant-params", "FILE", into(o.save_quant_params), "Write the quantization parameters as JSON"},
          {"--quant-params", "FILE", into(o.quant_params), "Use such parameters in place of calibration"}};
}

Flags port_flags(ImageOptions& image, PortOptions& ports) {
  const std::vector<std::string> layouts{"nchw", "nhwc"};
  const std::vector<std::string> types{"fp32", "fp16", "uint8", "int8"};
  return {{"--mean", "LIST", comma_list(image.mean), "Subtracted from pixels, on the 0-255 scale"},
          {"--std", "LIST", comma_list(image.deviation), "Divides pixels, on the 0-255 scale"},
          {"--color", "ORDER", into(image.color, {"rgb", "bgr", "gray"}), "rgb, bgr or gray"},
          {"--resize", "MODE", into(image.resize, {"stretch", "center-crop", "letterbox", "letterbox-center"}),
           "stretch (default), center-crop[:SHORT_SIDE] or letterbox[-center][:GRAY]"},
          {"--layout", "LAYOUT", into(image.layout, layouts), "nchw or nhwc"},
          {"--input-type", "TYPE", into(ports.input_type, types), "fp32, fp16, or quantized to uint8 or int8"},
          {"--output-type", "TYPE", into(ports.output_type, types), "The same, for outputs"},
          {"--input-layout", "LAYOUT", into(ports.input_layout, layouts),
           "nchw or nhwc, if not the one that the model reads"}};
}

Flags report_flags(std::string& labels, std::vector<std::string>& reports, Gates& gates) {
  return {{"--labels", "PATH", into(labels), "A list of files and classes, or the folder whose subfolders are classes"},
          {"--report", "FILE", into(reports), "Write a .json, .html or .md report; may be repeated"},
          {"--min-cosine", "X", real(gates.min_cosine, -1, 1), "Exit 3 if any output's mean cosine is lower"},
          {"--min-npu-share", "X", real(gates.min_npu_share, 0, 1), "Exit 3 if less of the compute is on the NPU"},
          {"--max-size", "SIZE", byte_size(gates.max_size), "Exit 3 if the file is larger, like 7MB"},
          {"--max-memory", "SIZE", byte_size(gates.max_memory), "Exit 3 if weights plus arena are larger"}};
}

void conclude(const Report& report, Context& context) {
  context.terminal.print(to_summary(report));
  for (const auto& [name, verdict, passed] : report.gates) {
    if (passed) continue;
    context.terminal.error(cat(name, " is not met: ", verdict));
    context.status = ExitStatus::kGateMissed;
  }
}

/// Fills in the flags that were not typed.
void apply_config(std::string path, const std::string& model, const Flags& flags, Context& context) {
  if (path.empty()) {
    path = config_beside(model);
    if (path.empty()) return;
    context.terminal.notice("using " + path);
  }
  Settings settings = read_config(path, names_of(flags));
  std::erase_if(settings, [&](const auto& setting) { return context.typed.contains(setting.first); });
  with_context(path, [&] { apply_settings(settings, flags); });
}

Command convert_command(Context& context) {
  const auto options = std::make_shared<ConvertOptions>();
  const auto config = std::make_shared<std::string>();
  const Flags flags = convert_flags(*options, context.keys, context.host.workers.threads);
  return {
      "convert", "Convert an ONNX model to a container, run it, and report its accuracy",
      "convert model.onnx --soc=npu310 --quant=int8 --calib photos/ --mean 127.5 --std 127.5",
      Flags{{"model", "", into(options->model), "The ONNX file", kRequired},
            {"--config", "FILE", into(*config), "Flags as JSON. Default: <model stem>.omforge.json, if there is one"}} +
          flags,
      [=, &context] {
        apply_config(*config, options->model, flags, context);
        options->keys = context.keys.for_writing();
        const Report report = convert(*options, context.host);
        conclude(report, context);
        if (!report.passed()) context.terminal.notice(cat(report.container, " was not written"));
      }};
}

Command compare_command(Context& context) {
  const auto o = std::make_shared<CompareOptions>();
  const Flags flags{
      {"model", "", into(o->model), "The ONNX file", kRequired},
      {"file", "", into(o->container), "The container", kRequired},
      {"--data", "PATH", into(o->data), "Pictures, .npy, .npz or .bin", kRequired},
      {"--expected", "DIR", into(o->expected), "Compare with DIR/<sample stem>.npz or .npy, not with the ONNX model"}};
  return {"compare", "Report the accuracy of an existing container",
          "compare model.onnx model.omf --data photos/ --report report.html",
          flags + report_flags(o->labels, o->reports, o->gates) + context.keys.reader_flags() +
              threads_flag(context.host.workers.threads),
          [o, &context] {
            o->keys = context.keys.for_reading();
            conclude(compare(*o, context.host), context);
          }};
}

Command inspect_command(Context& context) {
  const auto o = std::make_shared<InspectOptions>();
  const Flags flags{{"file", "", into(o->file), "An ONNX file or a container", kRequired},
                    {"--dot", "FILE", into(o->dot), "Draw the partitioned graph for Graphviz"},
                    {"--input-shape", "SHAPES", into(o->input_shape), "Like \"a:1,3,224,224;b:1,4\""}};
  return {"inspect", "Show the inputs, operators and partitions of a model or container",
          "inspect model.onnx --soc=npu310",
          flags + graph_flags(o->soc, o->outputs, o->cpu_nodes) + context.keys.reader_flags(), [o, &context] {
            o->keys = context.keys.for_reading();
            context.terminal.print(inspect(*o, context.host));
          }};
}

Command socs_command(Context& context) {
  const auto name = std::make_shared<std::string>();
  return {"socs",
          "List the SoC profiles, or print one as JSON",
          "socs npu310 > mine.json",
          {{"name", "", into(*name, built_in_socs()), "A profile"}},
          [name, &context] { context.terminal.print(name->empty() ? list_socs() : soc_to_json(*name)); }};
}

}  // namespace

Flags threads_flag(int& threads) {
  return {{"--threads", "N", integer(threads, 1, kMostThreads), "Default: all cores. Results do not depend on it"}};
}

Flags convert_flags(ConvertOptions& options, KeyFlags& keys, int& threads) {
  const Flags container{
      {"-o,--output", "FILE", into(options.output), "Default: the model's name with .omf"},
      {"--input-shape", "SHAPES", into(options.input_shapes),
       "Like \"a:1,3,224,224;b:1,4\"; repeat it for several shapes"},
      {"--model-version", "N", integer(options.model_version, 0, INT64_MAX),
       "Your number for this model, which the signature covers"},
      {"--class-names", "FILE", into(options.class_names), "One per line; stored, and shown by `run`"},
      {"--no-compress", "", into(options.compress, false),
       "Store weights as they are, so that the file can be mapped"}};
  const Flags samples{{"--eval", "PATH", into(options.eval), "Samples for the report. Default: those of --calib"}};
  return container + graph_flags(options.soc, options.outputs, options.cpu_nodes) + quantization_flags(options) +
         port_flags(options.image, options.ports) + samples +
         report_flags(options.labels, options.reports, options.gates) + keys.writer_flags() + threads_flag(threads);
}

Commands model_commands(Context& context) {
  return {convert_command(context),
          compare_command(context),
          inspect_command(context),
          socs_command(context),
          {"operators", "List the supported operators, as Markdown", "operators", {}, [&context] {
             context.terminal.print(operator_page());
           }}};
}

}  // namespace omf
