#include <filesystem>

#include "cli/config.h"
#include "cli/context.h"
#include "cli/conversion_flags.h"
#include "cli/text/text.h"
#include "converter/compare.h"
#include "converter/convert.h"
#include "converter/deploy.h"
#include "converter/frontend/load_model.h"
#include "converter/inspect.h"
#include "converter/report/inspection_json.h"
#include "optimizer/soc.h"
#include "support/text.h"

namespace omf {
namespace {

void conclude(const Report& report, Context& context) {
  context.result = report;
  context.terminal.print(to_summary(report));
  for (const GateResult& gate : report.gates) {
    if (gate.passed) continue;
    context.terminal.error(cat(gate.flag, " is not met: ", gate.verdict));
    context.status = ExitStatus::kGateMissed;
  }
}

/// Fills in the flags that were not typed.
void apply_config(std::string path, const std::string& model, const Flags& flags, Context& context) {
  if (path.empty()) {
    path = config_beside(model);
    if (path.empty()) return;
    context.host.notice("using " + path);
  }
  Settings settings = read_config(path, flags);
  std::erase_if(settings, [&](const auto& setting) { return context.typed.contains(setting.first); });
  with_context(path, [&] { apply_settings(settings, flags); });
  context.files.reads(path, "the config");
  guard_named_files(settings, flags, context.files);
}

Command convert_command(Context& context) {
  const auto options = std::make_shared<ConvertOptions>();
  const auto config = std::make_shared<std::string>();
  const auto origin = std::make_shared<std::string>();
  const Flags flags = convert_flags(*options, context.keys, context.host.workers.threads);
  return {"convert", "Convert an ONNX or TFLite model to a container, run it, and report its accuracy",
          "convert model.onnx --soc=npu310 --quant=int8 --calib photos/ --mean 127.5 --std 127.5",
          Flags{{"model", "", path_to_read(options->model), "The ONNX or TFLite file", kRequired},
                {"--config", "FILE", path_to_read(*config),
                 "Flags as JSON. Default: <model stem>.omforge.json, if there is one"},
                {"--exported-from", "FILE", path_to_read(*origin),
                 "The model's source, whose stem then names the config and the container"}} +
              flags,
          [=, &context] {
            apply_config(*config, origin->empty() ? options->model : *origin, flags, context);
            if (options->output.empty()) {
              if (!origin->empty()) options->output = std::filesystem::path(*origin).replace_extension(".omf");
              context.files.writes(options->container_path(), "the container", "give -o");
            }
            options->check.metric = context.metric;
            options->keys = context.keys.for_writing();
            const Report report = convert(*options, context.host);
            conclude(report, context);
            if (!report.passed()) context.terminal.notice(cat(report.container, " was not written"));
          }};
}

Command compare_command(Context& context) {
  const auto options = std::make_shared<CompareOptions>();
  const Flags flags{
      {"model", "", path_to_read(options->model), "The ONNX or TFLite file", kRequired},
      {"file", "", path_to_read(options->container), "The container, or an exported ONNX or TFLite file", kRequired},
      {"--data", "PATH", path_to_read(options->data), "Pictures, sound, .npy, .npz or .bin", kRequired},
      {"--expected", "DIR", path_to_read(options->expected),
       "Compare with DIR/<sample stem>.npz or .npy, not with the source model"},
      {"--device-outputs", "DIR", path_to_read(options->device_outputs),
       "Judge the outputs that a device has saved there, in place of running the file"}};
  return {"compare", "Report the accuracy of a container, an export, or outputs from a device",
          "compare model.onnx model.omf --data photos/ --report report.html",
          flags + import_flags(options->fixed_inputs, options->max_trips) + backend_flag(options->backend) +
              precision_flag(options->precision) + device_flags(options->device) +
              report_flags(options->labels, options->reports, options->check) + context.keys.reader_flags() +
              threads_flag(context.host.workers.threads),
          [options, &context] {
            options->keys = context.keys.for_reading();
            options->check.metric = context.metric;
            conclude(compare(*options, context.host), context);
          }};
}

Command inspect_command(Context& context) {
  const auto options = std::make_shared<InspectOptions>();
  const auto as_json = std::make_shared<bool>();
  const Flags flags{{"file", "", path_to_read(options->file), "An ONNX or TFLite file, or a container", kRequired},
                    {"--json", "", into(*as_json), "Print JSON"},
                    {"--dot", "FILE", path_to_write(options->dot), "Draw the partitioned graph for Graphviz"},
                    {"--input-shape", "SHAPES", input_shapes(options->input_shapes, options->dimensions),
                     "Like \"a:1,3,224,224;b:1,4\""}};
  return {"inspect", "Show the inputs, operators and partitions of a model or container",
          "inspect model.onnx --soc=npu310",
          flags + dimension_flag(options->dimensions) + import_flags(options->fixed_inputs, options->max_trips) +
              state_flag(options->states) + graph_flags(options->soc, options->outputs, options->cpu_nodes) +
              context.keys.reader_flags(),
          [=, &context] {
            options->keys = context.keys.for_reading();
            const Inspection found = inspect(*options, context.host);
            context.result = found;
            context.terminal.print(*as_json ? to_json(found) : inspection_text(options->file, found));
          }};
}

Command socs_command(Context& context) {
  const auto name = std::make_shared<std::string>();
  return {"socs",
          "List the SoC profiles, or print one as JSON",
          "socs npu310 > mine.json",
          {{"name", "", into(*name, built_in_socs()), "A profile"}},
          [name, &context] { context.terminal.print(name->empty() ? soc_table() : soc_to_json(*name)); }};
}

Command operators_command(Context& context) {
  const auto containers = std::make_shared<std::vector<std::string>>();
  const Flags flags{
      {"files", "", path_to_read(*containers), "Containers, whose kernels to list for OMFORGE_OPERATORS"}};
  return {"operators", "List the supported operators as Markdown, or those that some containers need", "operators",
          flags + context.keys.reader_flags(), [containers, &context] {
            context.terminal.print(containers->empty()
                                       ? operator_page()
                                       : needed_operators(*containers, context.keys.for_reading()) + "\n");
          }};
}

}  // namespace

Commands model_commands(Context& context) {
  return {convert_command(context), compare_command(context), inspect_command(context), socs_command(context),
          operators_command(context)};
}

}  // namespace omf
