#include <filesystem>

#include "cli/context.h"
#include "cli/text/text.h"
#include "converter/deploy.h"
#include "runtime-lite/network/inference_server.h"
#include "support/text.h"

namespace omf {
namespace {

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
      {"--model-version", "N", integer(options->model_version, 0, INT64_MAX), "Default: the one that it has"},
      {"--rollout", "SHARE", real(options->rollout, 0, 1), "The share of the devices that are to install it"}};
  return {"seal", "Sign, encrypt or re-key a container without converting again",
          "seal model.omf --sign-key sign.pem --encrypt-key encrypt.key --model-version 7",
          flags + context.keys.writer_flags() + context.keys.reader_flags(), [options, &context] {
            options->old_keys = context.keys.for_reading();
            options->new_keys = context.keys.for_writing();
            context.terminal.print(sealed_text(options->destination(), seal(*options)));
          }};
}

enum class SlotAction : uint8_t { kInstall, kStatus, kRollBack, kConfirm };

constexpr NameTable<SlotAction, 4> kSlotActions{{{"install", SlotAction::kInstall},
                                                 {"status", SlotAction::kStatus},
                                                 {"rollback", SlotAction::kRollBack},
                                                 {"confirm", SlotAction::kConfirm}}};

struct SlotOptions {
  SlotAction action = SlotAction::kStatus;
  std::string folder, container;
  InstallOptions install;
};

void manage_slots(const SlotOptions& options, Context& context) {
  const bool installs = options.action == SlotAction::kInstall;
  const bool names_container = !options.container.empty();
  if (installs != names_container)
    fail_as(ErrorKind::kUsage,
            "write `slot install FOLDER FILE`, `slot status FOLDER`, `slot confirm FOLDER` or `slot rollback FOLDER`");
  const OpenKeys keys = context.keys.for_reading();
  if (!keys.verify) context.terminal.notice("without --verify-key, neither the model nor its version is authenticated");

  if (installs) install_into_slots(options.folder, options.container, keys, options.install);
  require(std::filesystem::is_directory(options.folder), options.folder, " is not a folder; `slot install` creates it");
  const SlotStore store(options.folder, keys);
  if (options.action == SlotAction::kRollBack) store.roll_back();
  if (options.action == SlotAction::kConfirm) store.confirm(store.status().front().version);

  const auto slots = store.status();
  context.terminal.print(slots_text(slots));
  const auto works = [](const SlotStore::Slot& slot) { return slot.fault.empty(); };
  require(std::ranges::any_of(slots, works), options.folder, " holds no working model");
}

Command slot_command(Context& context) {
  const auto options = std::make_shared<SlotOptions>();
  const Flags flags{
      {"action", "", choice(options->action, kSlotActions), "install, status, confirm or rollback", kRequired},
      {"folder", "", into(options->folder), "The store", kRequired},
      {"file", "", into(options->container), "The container to install"},
      {"--allow-downgrade", "", into(options->install.allow_downgrade), "Install even a lower model version"},
      {"--trial", "N", integer(options->install.trial_failures, 1, 1000),
       "Until it is confirmed, N failures roll it back"},
      {"--device-id", "ID", into(options->install.device_id), "For a container with a --rollout share"}};
  return {"slot", "Install, show, confirm or roll back the model in a two-slot store",
          "slot install store/ model.omf --verify-key verify.pem", flags + context.keys.reader_flags(),
          [options, &context] { manage_slots(*options, context); }};
}

Command bundle_command(Context& context) {
  const auto options = std::make_shared<BundleOptions>();
  const Flags flags{{"files", "", path_to_read(options->containers),
                     "Containers of one model. Sessions start with the first", kRequired},
                    {"-o,--output", "FILE", path_to_write(options->output), "The new container", kRequired},
                    {"--names", "LIST", comma_list(options->names), "Default: each one's kind of quantization"}};
  return {
      "bundle", "Join several precisions of a model in one container", "bundle fp16.omf int8.omf -o model.omf",
      flags + context.keys.writer_flags() + context.keys.reader_flags(), [options, &context] {
        options->old_keys = context.keys.for_reading();
        options->new_keys = context.keys.for_writing();
        const std::vector<std::string> names = bundle(*options);
        context.terminal.print(printable(cat("Wrote ", options->output, ", with the precisions ", join(names), "\n")));
      }};
}

struct ServeFlags {
  network::ServeOptions options;
  std::string certificate, private_key, token;  ///< Files.
  std::optional<int64_t> most_body_bytes;
};

void serve(ServeFlags flags, Context& context) {
  network::ListenOptions& listen = flags.options.listen;
  if (!flags.certificate.empty()) listen.certificate = read_text_file(flags.certificate);
  if (!flags.private_key.empty()) listen.private_key = read_text_file(flags.private_key);
  listen.token = network::read_token(flags.token);
  constexpr int64_t kLargestBody = int64_t{1} << 40;  // Sums of a few must not overflow.
  if (flags.most_body_bytes) listen.most_body_bytes = std::min(*flags.most_body_bytes, kLargestBody);
  flags.options.keys = context.keys.for_reading();
  network::serve_until_interrupted(
      flags.options, [&](const std::string& url) { context.terminal.print(cat("Serving at ", url, "\n")); });
}

Command serve_command(Context& context) {
  const auto given = std::make_shared<ServeFlags>();
  network::ServeOptions& options = given->options;
  Flags backend = backend_flag(options.run.backend);
  backend.front().help = "As for run. Default: nnrt, as in an app";
  const Flags flags{
      {"files", "", path_to_read(options.containers), "Each is served under its file's stem"},
      {"--host", "ADDRESS", into(options.listen.host),
       "Default: 127.0.0.1. Beyond loopback, TLS and a token are needed"},
      {"--port", "N", integer(options.listen.port, 0, UINT16_MAX), "Default: 8000. With 0, any that is free"},
      {"--tls-cert", "FILE", path_to_read(given->certificate), "The server's certificate, in PEM"},
      {"--tls-key", "FILE", path_to_read(given->private_key), "Its private key"},
      {"--token-file", "FILE", path_to_read(given->token), "The secret that clients must show (or set OMFORGE_TOKEN)"},
      {"--accept-uploads", "", into(options.accepts_uploads), "Take containers that --verify-key verifies"},
      {"--threads", "N", integer(options.run.threads, 1, kMostThreads), "Of each run. Default: 1"},
      {"--workers", "N", integer(options.workers, 1, kMostThreads), "Runs at once. Default: as the cores allow"},
      {"--max-body", "SIZE", byte_size(given->most_body_bytes), "Of a request. Default: 64MiB"}};
  return {"serve", "Serve containers over the Open Inference Protocol", "serve model.omf --port 8000",
          flags + backend + context.keys.reader_flags(), [given, &context] { serve(*given, context); }};
}

}  // namespace

Commands deploy_commands(Context& context) {
  return {keygen_command(context), derive_key_command(context), verify_command(context), seal_command(context),
          bundle_command(context), slot_command(context),       serve_command(context)};
}

}  // namespace omf
