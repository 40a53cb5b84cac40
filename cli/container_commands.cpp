#include <filesystem>

#include "cli/context.h"
#include "converter/benchmark.h"
#include "converter/deploy.h"
#include "converter/export/export.h"
#include "converter/inspect.h"
#include "converter/predict.h"

namespace omf {
namespace {

Flag container_argument(std::string& path) { return {"file", "", into(path), "The container", kRequired}; }

Command predict_command(Context& context) {
  const auto o = std::make_shared<PredictOptions>();
  const Flags flags{container_argument(o->container),
                    {"--data", "PATH", into(o->data), "Pictures, .npy, .npz or .bin", kRequired},
                    {"--output-dir", "DIR", into(o->output_dir), "Write each sample's outputs to DIR/<its stem>.npz"}};
  return {"run", "Run a container on a sample, or a folder of them", "run model.omf --data cat.jpg",
          flags + context.keys.reader_flags() + threads_flag(context.host.workers.threads), [o, &context] {
            o->keys = context.keys.for_reading();
            predict(*o, context.host, [&](const std::string& text) { context.terminal.print(text); });
          }};
}

Command bench_command(Context& context) {
  const auto o = std::make_shared<BenchOptions>();
  const auto as_json = std::make_shared<bool>();
  const Flags flags{container_argument(o->container),
                    {"--threads", "N", integer(o->threads, 1, kMostThreads), "Default: 1"},
                    {"--runs", "N", integer(o->runs, 1, 1'000'000), "Default: 50"},
                    {"--json", "", into(*as_json), "Print JSON"},
                    {"--profile", "", into(o->profile), "Time each operator too"},
                    {"--trace", "FILE", into(o->trace), "Write a timeline that Perfetto opens"}};
  return {"bench", "Time a container on this machine", "bench model.omf --threads 2 --profile",
          flags + context.keys.reader_flags(), [=, &context] {
            o->keys = context.keys.for_reading();
            const Benchmark result = benchmark(*o);
            context.terminal.print(*as_json ? result.to_json() : result.to_text());
          }};
}

Command export_command(Context& context) {
  const auto o = std::make_shared<ExportOptions>();
  const Flags flags{container_argument(o->container),
                    {"--format", "NAME", into(o->format, {"onnx", "ascend", "ms"}),
                     "onnx (QDQ), ascend (for ATC) or ms (MindSpore Lite)", kRequired},
                    {"-o,--output", "FILE", into(o->output), "It is not encrypted", kRequired},
                    {"--shape", "N", integer(o->shape, 0, INT32_MAX), "Which of several input shapes, from 0"}};
  return {"export", "Write a container's model for another runtime", "export model.omf --format onnx -o quantized.onnx",
          flags + context.keys.reader_flags(), [o, &context] {
            o->keys = context.keys.for_reading();
            context.terminal.print(export_container(*o, context.host));
          }};
}

Command keygen_command(Context& context) {
  const auto folder = std::make_shared<std::string>();
  const Flags flags{{"--output-dir", "DIR", into(*folder), "Existing keys there are never overwritten", kRequired}};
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
  const auto o = std::make_shared<Options>();
  const Flags flags{{"--seed", "FILE", into(o->seed), "16 or more secret bytes, in hexadecimal", kRequired},
                    {"--app-id", "ID", into(o->app_id), "Each app gets a key of its own", kRequired},
                    {"-o,--output", "FILE", into(o->output), "Never overwritten", kRequired}};
  return {"derive-key", "Derive an encryption key from a device seed and an app id",
          "derive-key --seed seed.hex --app-id com.example.camera -o model.key", flags, [o, &context] {
            write_derived_key(o->seed, o->app_id, o->output);
            context.terminal.print(cat("Wrote ", o->output, "\n"));
          }};
}

Command verify_command(Context& context) {
  const auto path = std::make_shared<std::string>();
  return {"verify", "Check a container's integrity and signature", "verify model.omf --verify-key keys/verify.pem",
          Flags{container_argument(*path)} + context.keys.reader_flags(),
          [path, &context] { context.terminal.print(verify(*path, context.keys.for_reading())); }};
}

Command seal_command(Context& context) {
  const auto o = std::make_shared<SealOptions>();
  const Flags flags{container_argument(o->container),
                    {"-o,--output", "FILE", into(o->output), "Default: replace the container"},
                    {"--model-version", "N", integer(o->model_version, 0, INT64_MAX), "Default: the one that it has"}};
  return {"seal", "Sign, encrypt or re-key a container without converting again",
          "seal model.omf --sign-key sign.pem --encrypt-key encrypt.key --model-version 7",
          flags + context.keys.writer_flags() + context.keys.reader_flags(), [o, &context] {
            o->old_keys = context.keys.for_reading();
            o->new_keys = context.keys.for_writing();
            context.terminal.print(seal(*o));
          }};
}

struct SlotOptions {
  std::vector<std::string> actions{"install", "status", "rollback"};
  std::string action, folder, container;
  bool allow_downgrade = false;
};

void manage_slots(const SlotOptions& o, Context& context) {
  check_choice("the action", o.action, o.actions);
  if (o.container.empty() == (o.action == "install"))
    fail_as(ErrorKind::kUsage, "write `slot install FOLDER FILE`, `slot status FOLDER` or `slot rollback FOLDER`");
  Terminal& terminal = context.terminal;
  const OpenKeys keys = context.keys.for_reading();
  if (!keys.verify) terminal.notice("without --verify-key, neither the model nor its version is authenticated");
  if (o.action == "install") return terminal.print(install_into_slots(o.folder, o.container, keys, o.allow_downgrade));
  require(std::filesystem::is_directory(o.folder), o.folder, " is not a folder; `slot install` creates it");
  if (o.action == "rollback") return terminal.print(roll_back_slots(o.folder, keys));
  const auto [text, usable] = describe_slots(o.folder, keys);
  terminal.print(text);
  require(usable, o.folder, " holds no working model");
}

Command slot_command(Context& context) {
  const auto o = std::make_shared<SlotOptions>();
  const Flags flags{{"action", "", into(o->action, o->actions), "install, status or rollback", kRequired},
                    {"folder", "", into(o->folder), "The store", kRequired},
                    {"file", "", into(o->container), "The container to install"},
                    {"--allow-downgrade", "", into(o->allow_downgrade), "Install even a lower model version"}};
  return {"slot", "Install, show or roll back the model in a two-slot store",
          "slot install store/ model.omf --verify-key verify.pem", flags + context.keys.reader_flags(),
          [o, &context] { manage_slots(*o, context); }};
}

}  // namespace

Commands container_commands(Context& context) {
  return {predict_command(context),    bench_command(context),  export_command(context), keygen_command(context),
          derive_key_command(context), verify_command(context), seal_command(context),   slot_command(context)};
}

}  // namespace omf
