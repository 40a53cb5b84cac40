#include "cli/commands.h"

#include "cli/context.h"
#include "cli/manual.h"
#include "cli/parser.h"
#include "cli/vendor/translation.h"
#include "support/machine.h"
#include "support/text.h"

namespace omf {
namespace {

struct VendorCommand {
  const char *name, *help, *example;
  vendor::Translation (*translate)(const std::vector<std::string>&);
};

constexpr std::array kVendorCommands{
    VendorCommand{"atc", "Convert, with the flags of Huawei's ATC",
                  "atc --model=model.onnx --framework=5 --output=model --soc_version=Ascend310", vendor::translate_atc},
    VendorCommand{"converter_lite", "Convert, with the flags of MindSpore Lite's converter",
                  "converter_lite --fmk=ONNX --modelFile=model.onnx --outputFile=model",
                  vendor::translate_converter_lite}};

/// The native command for a vendor's, and any other as it is.
std::vector<std::string> in_native_words(std::vector<std::string> words, Terminal& terminal) {
  const auto asks_for_help = [](const std::string& word) { return word == "--help" || word == "-h"; };
  if (words.empty() || std::ranges::any_of(words, asks_for_help)) return words;
  const auto* command = std::ranges::find(kVendorCommands, words.front(), &VendorCommand::name);
  if (command == kVendorCommands.end()) return words;
  const vendor::Translation native = command->translate({words.begin() + 1, words.end()});
  for (const std::string& notice : native.notices) terminal.notice(notice);
  if (native.arguments.front() == "convert")
    terminal.notice("the result is an .omf container, not an .om or .ms; `omforge export` leads on to those");
  terminal.print(printable(cat("omforge ", shell_command(native.arguments), "\n")));
  return native.arguments;
}

Commands native_commands(Context& context) {
  Commands commands;
  for (const auto group : {model_commands, batch_commands, container_commands, deploy_commands})
    std::ranges::move(group(context), std::back_inserter(commands));
  return commands;
}

void take_action(const Command& command, const Settings& settings, Context& context) {
  context.typed = settings;
  apply_settings(settings, command.flags);
  guard_named_files(settings, command.flags, context.files);
  command.action();
}

ExitStatus dispatch(std::vector<std::string> arguments, Terminal& terminal, const Streams& streams) {
  Context context{terminal};
  context.host.workers = {.threads = available_cores(),
                          .progress = [&](auto... state) { terminal.progress(state...); }};
  context.host.notice = [&](const std::string& text) { terminal.notice(text); };

  Commands commands = native_commands(context);
  for (const VendorCommand& command : kVendorCommands)
    commands.push_back({.name = command.name, .help = command.help, .example = command.example});
  commands.push_back(
      {"completion", "Print the completion script for Bash", "completion >> ~/.bash_completion", {}, [&] {
         terminal.print(bash_completion(commands));
       }});
  commands.push_back(
      {"manual", "Print the man page", "manual | man -l -", {}, [&] { terminal.print(man_page(commands)); }});

  const auto [command, settings] =
      parse_command_line(in_native_words(std::move(arguments), terminal), commands, streams);
  if (command == nullptr) return ExitStatus::kDone;
  take_action(*command, settings, context);
  return context.status;
}

ExitStatus status_for(ErrorKind kind) {
  if (kind == ErrorKind::kUsage) return ExitStatus::kUsage;
  return kind == ErrorKind::kVerification ? ExitStatus::kNotVerified : ExitStatus::kFailed;
}

}  // namespace

std::string explain(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr)
    return "out of memory; try fewer --threads or a smaller --input-shape";
  if (dynamic_cast<const InternalError*>(&error) != nullptr)
    return cat(error.what(), ", with this command and version " OMFORGE_VERSION ". The fault is omforge's, not yours");
  return error.what();
}

void perform(const std::string& command, const Settings& settings, Context& context) {
  const Commands commands = native_commands(context);
  const auto found = std::ranges::find(commands, command, &Command::name);
  ensure(found != commands.end(), "there is no command ", command);
  check_names(settings, found->flags);
  take_action(*found, settings, context);
}

ExitStatus run_command(std::vector<std::string> arguments, const Streams& streams) {
  Terminal terminal(streams);
  try {
    return dispatch(std::move(arguments), terminal, streams);
  } catch (const Error& error) {
    terminal.error(error.what());
    return status_for(error.kind());
  } catch (const std::exception& error) {
    terminal.error(explain(error));
    return ExitStatus::kFailed;
  }
}

}  // namespace omf
