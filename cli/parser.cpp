#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

void declare(CLI::App& app, const Command& command, Settings& settings) {
  CLI::App& subcommand = *app.add_subcommand(command.name, command.help);
  if (command.is_hidden()) subcommand.group("");
  for (const Flag& flag : command.flags) {
    if (flag.is_switch()) {
      subcommand.add_flag_function(
          flag.spelling, [&](int64_t count) { settings[flag.name()] = {count > 0 ? "true" : "false"}; }, flag.help);
      continue;
    }
    const auto keep = [&](const std::vector<std::string>& values) {
      settings[flag.name()] = values;
      return true;
    };
    CLI::Option* option = subcommand.add_option(flag.spelling, keep, flag.help);
    option->type_name(flag.value)->required(flag.required)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (flag.is_positional() && flag.target.repeatable) option->expected(1, -1)->allow_extra_args();
  }
}

const Command* chosen_command(const CLI::App& app, const Commands& commands) {
  if (app.get_subcommands().empty()) return nullptr;
  return &*std::ranges::find(commands, app.get_subcommands().front()->get_name(), &Command::name);
}

void refuse_unknown_words(const CLI::App& app, const Commands& commands) {
  const Command* chosen = chosen_command(app, commands);
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (!command.is_hidden()) names.push_back(command.name);
  }
  for (const std::string& word : app.remaining(true)) {
    if (word == "--") continue;
    if (chosen == nullptr) fail_as(ErrorKind::kUsage, "unknown command '", word, "'", suggestion(word, names));
    if (!word.starts_with('-')) fail_as(ErrorKind::kUsage, "unexpected argument '", word, "'; see --help");
    const std::string typed = word.substr(0, word.find('='));
    const std::string name = typed.substr(std::min(typed.size(), typed.find_first_not_of('-')));
    fail_as(ErrorKind::kUsage, "unknown flag '", typed, "'", suggestion(name, names_of(chosen->flags), "--"));
  }
  if (chosen == nullptr) fail_as(ErrorKind::kUsage, "name a command (", join(names), "); see --help");
}

}  // namespace

Invocation parse_command_line(std::vector<std::string> arguments, const Commands& commands, const Streams& streams) {
  CLI::App app(kPurpose, "omforge");
  app.set_version_flag("--version", "omforge " OMFORGE_VERSION);
  app.allow_extras()->require_subcommand(0, 1)->get_formatter()->column_width(32);
  Settings settings;
  for (const Command& command : commands) declare(app, command, settings);
  try {
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    // Not as a footer, which newer versions of CLI11 wrap.
    const Command* chosen = chosen_command(app, commands);
    streams.out << app.help() << "Example:\n  omforge " << (chosen != nullptr ? *chosen : commands.front()).example
                << "\n";
    return {};
  } catch (const CLI::Success& request) {
    app.exit(request, streams.out, streams.err);
    return {};
  } catch (const CLI::ParseError& error) {
    refuse_unknown_words(app, commands);  // A mistyped flag is the likelier cause.
    fail_as(ErrorKind::kUsage, error.what(), "; see --help");
  }
  refuse_unknown_words(app, commands);
  return {chosen_command(app, commands), settings};
}

}  // namespace omf
