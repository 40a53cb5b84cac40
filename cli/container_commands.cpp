#include <filesystem>

#include "cli/context.h"
#include "cli/conversion_flags.h"
#include "cli/text/text.h"
#include "converter/benchmark.h"
#include "converter/deploy.h"
#include "converter/export/export.h"
#include "converter/predict.h"
#include "converter/report/benchmark_json.h"
#include "runtime-lite/slot_store.h"
#include "support/text.h"

namespace omf {
namespace {

Flag container_argument(std::string& path) { return {"file", "", path_to_read(path), "The container", kRequired}; }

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
  return {
      "run", "Run a container on a sample, or a folder of them", "run model.omf --data cat.jpg",
      flags + backend_flag(options->backend) + context.keys.reader_flags() + threads_flag(context.host.workers.threads),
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
  return {"bench", "Time a container on this machine", "bench model.omf --threads 2 --profile",
          flags + length_flag(options->lengths, "The length of a dimension that has a range. Default: its top") +
              backend_flag(options->backend) + context.keys.reader_flags(),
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
              context.keys.reader_flags(),
          [o, &context] {
            o->keys = context.keys.for_reading();
            const Exported exported = export_container(*o);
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

Command keygen_command(Context& context) {
  const auto folder = std::make_shared<std::string>();
  const Flags flags{
      {"--output-dir", "DIR", path_to_write(*folder), "Existing keys there are never overwritten", kRequired}};
  return {"keygen", "Make keys for signing and encryption", "keygen --output-dir keys", flags, [folder, &context] {
            std::filesystem::create_directories(*folder);
            generate_key_files(*folder);
            context.terminal.print(cat("Wrote to ", *folder,
                                       ":\n  sign.pem     secret, signs containers\n"
                                       "  verify.pem   public, goes to whoever checks them\n"
                                       "  encrypt.key  secret, encrypts and decrypts them\n"));
          }};
}

Command derive_key_command(Context& context) {
  struct Options {
    std::string seed, app_id, output;
  };
  const auto options = std::make_shared<Options>();
  const Flags flags{
      {"--seed", "FILE", path_to_read(options->seed), "16 or more secret bytes, in hexadecimal", kRequired},
      {"--app-id", "ID", into(options->app_id), "Each app gets a key of its own", kRequired},
      {"-o,--output", "FILE", path_to_write(options->output), "Never overwritten", kRequired}};
  return {"derive-key", "Derive an encryption key from a device seed and an app id",
          "derive-key --seed seed.hex --app-id com.example.camera -o model.key", flags, [options, &context] {
            write_derived_key(options->seed, options->app_id, options->output);
            context.terminal.print(cat("Wrote ", options->output, "\n"));
          }};
}

Command verify_command(Context& context) {
  const auto path = std::make_shared<std::string>();
  return {"verify", "Check a container's integrity and signature", "verify model.omf --verify-key keys/verify.pem",
          Flags{container_argument(*path)} + context.keys.reader_flags(), [path, &context] {
            context.terminal.print(verification_text(*path, verify(*path, context.keys.for_reading())));
          }};
}

Command seal_command(Context& context) {
  const auto options = std::make_shared<SealOptions>();
  // Replacing the container is what this command is for, so it is not guarded as a file that is read.
  const Flags flags{
      {"file", "", into(options->container), "The container", kRequired},
      {"-o,--output", "FILE", path_to_write(options->output), "Default: replace the container"},
      {"--model-version", "N", integer(options->model_version, 0, INT64_MAX), "Default: the one that it has"}};
  return {"seal", "Sign, encrypt or re-key a container without converting again",
          "seal model.omf --sign-key sign.pem --encrypt-key encrypt.key --model-version 7",
          flags + context.keys.writer_flags() + context.keys.reader_flags(), [options, &context] {
            options->old_keys = context.keys.for_reading();
            options->new_keys = context.keys.for_writing();
            context.terminal.print(sealed_text(options->destination(), seal(*options)));
          }};
}

enum class SlotAction : uint8_t { kInstall, kStatus, kRollBack };

constexpr NameTable<SlotAction, 3> kSlotActions{
    {{"install", SlotAction::kInstall}, {"status", SlotAction::kStatus}, {"rollback", SlotAction::kRollBack}}};

struct SlotOptions {
  SlotAction action = SlotAction::kStatus;
  std::string folder, container;
  bool allow_downgrade = false;
};

void manage_slots(const SlotOptions& options, Context& context) {
  const bool installs = options.action == SlotAction::kInstall;
  const bool names_container = !options.container.empty();
  if (installs != names_container)
    fail_as(ErrorKind::kUsage, "write `slot install FOLDER FILE`, `slot status FOLDER` or `slot rollback FOLDER`");
  const OpenKeys keys = context.keys.for_reading();
  if (!keys.verify) context.terminal.notice("without --verify-key, neither the model nor its version is authenticated");

  if (installs) install_into_slots(options.folder, options.container, keys, options.allow_downgrade);
  require(std::filesystem::is_directory(options.folder), options.folder, " is not a folder; `slot install` creates it");
  const SlotStore store(options.folder, keys);
  if (options.action == SlotAction::kRollBack) store.roll_back();

  const auto slots = store.status();
  context.terminal.print(slots_text(slots));
  const auto works = [](const SlotStore::Slot& slot) { return slot.fault.empty(); };
  require(std::ranges::any_of(slots, works), options.folder, " holds no working model");
}

Command slot_command(Context& context) {
  const auto options = std::make_shared<SlotOptions>();
  const Flags flags{{"action", "", choice(options->action, kSlotActions), "install, status or rollback", kRequired},
                    {"folder", "", into(options->folder), "The store", kRequired},
                    {"file", "", into(options->container), "The container to install"},
                    {"--allow-downgrade", "", into(options->allow_downgrade), "Install even a lower model version"}};
  return {"slot", "Install, show or roll back the model in a two-slot store",
          "slot install store/ model.omf --verify-key verify.pem", flags + context.keys.reader_flags(),
          [options, &context] { manage_slots(*options, context); }};
}

}  // namespace

Commands container_commands(Context& context) {
  return {predict_command(context),    bench_command(context),  export_command(context), keygen_command(context),
          derive_key_command(context), verify_command(context), seal_command(context),   slot_command(context)};
}

}  // namespace omf
