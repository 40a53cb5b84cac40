#include "cli/context.h"
#include "cli/conversion_flags.h"
#include "cli/text/text.h"
#include "converter/benchmark.h"
#include "converter/export/export.h"
#include "converter/predict.h"
#include "converter/report/benchmark_json.h"
#include "support/text.h"

namespace omf {
namespace {

constexpr NameTable<InputFiles, 2> kInputFiles{{{"bin", InputFiles::kRaw}, {"npz", InputFiles::kArchive}}};

Command predict_command(Context& context) {
  const auto options = std::make_shared<PredictOptions>();
  const Flags flags{
      container_argument(options->container),
      {"--data", "PATH", path_to_read(options->data), "Pictures, sound, .npy, .npz or .bin", kRequired},
      {"--output-dir", "DIR", path_to_write(options->output_dir), "Write each sample's outputs to DIR/<its stem>.npz"},
      {"--draw", "DIR", path_to_write(options->draw_dir), "Draw each picture's answer on it, as DIR/<its stem>.svg"},
      {"--save-inputs", "DIR", path_to_write(options->input_dir),
       "Write each sample's preprocessed inputs, for a device"},
      {"--inputs-as", "FORM", choice(options->input_files, kInputFiles), "For --save-inputs: bin (default) or npz"}};
  return {"run", "Run a container on a sample, or a folder of them", "run model.omf --data cat.jpg",
          flags + backend_flag(options->backend) + precision_flag(options->precision) + context.keys.reader_flags() +
              threads_flag(context.host.workers.threads),
          [options, &context] {
            options->keys = context.keys.for_reading();
            predict(*options, context.host,
                    [&](const Prediction& prediction) { context.terminal.print(prediction_text(prediction)); });
          }};
}

Command bench_command(Context& context) {
  const auto options = std::make_shared<BenchOptions>();
  const auto as_json = std::make_shared<bool>();
  const Flags flags{container_argument(options->container),
                    {"--threads", "N", integer(options->threads, 1, kMostThreads), "Default: 1"},
                    {"--runs", "N", integer(options->runs, 1, 1'000'000), "Default: 50"},
                    {"--json", "", into(*as_json), "Print JSON"},
                    {"--profile", "", into(options->profile), "Time each operator too"},
                    {"--trace", "FILE", path_to_write(options->trace), "Write a timeline that Perfetto opens"}};
  return {"bench", "Time a container on this machine, or on a device", "bench model.omf --threads 2 --profile",
          flags + length_flag(options->lengths, "The length of a dimension that has a range. Default: its top") +
              backend_flag(options->backend) + precision_flag(options->precision) + device_flags(options->device) +
              context.keys.reader_flags(),
          [=, &context] {
            options->keys = context.keys.for_reading();
            const Benchmark result = benchmark(*options, context.host);
            context.terminal.print(*as_json ? to_json(result) : benchmark_text(result));
          }};
}

Command export_command(Context& context) {
  const auto o = std::make_shared<ExportOptions>();
  const Flags flags{
      container_argument(o->container),
      {"--format", "NAME", choice(o->format, kExportFormats),
       "onnx (QDQ), ascend (for ATC), ms (MindSpore Lite) or tflite (LiteRT)", kRequired},
      {"-o,--output", "FILE", path_to_write(o->output), "It is not encrypted", kRequired},
      {"--shape", "N", integer(o->shape, 0, INT32_MAX),
       "Which of several input shapes, from 0. Default: the first, or for ascend all"},
      {"--soc-version", "CHIP", into(o->chip), "For the atc command. Default: the chip that --soc named"}};
  return {"export", "Write a container's model for another runtime", "export model.omf --format onnx -o quantized.onnx",
          flags + length_flag(o->lengths, "The length to fix a dimension at that has a range") +
              precision_flag(o->precision) + context.keys.reader_flags(),
          [o, &context] {
            o->keys = context.keys.for_reading();
            const Exported exported = export_container(*o);
            context.result = exported;
            for (const std::string& notice : exported.notices) context.host.notice(notice);
            std::string text;
            for (const Exported::File& file : exported.files)
              text += cat("Wrote ", file.path, " (", readable_bytes(file.bytes), ")\n");
            if (!exported.atc_command.empty()) {
              text += cat("Next:\n  ", shell_command(exported.atc_command), "\n");
            }
            context.terminal.print(printable(text));
          }};
}

}  // namespace

Commands container_commands(Context& context) {
  return {predict_command(context), bench_command(context), export_command(context)};
}

}  // namespace omf
