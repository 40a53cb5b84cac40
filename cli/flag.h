#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/choices.h"
#include "support/file_guard.h"

namespace omf {

/// Values as they would be typed, by the flag's name without its dashes.
using Settings = std::map<std::string, std::vector<std::string>>;

/// What a command does with the file or folder that a flag names.
enum class PathUse : uint8_t {
  kNone,
  kRead,
  kReadIfJson,   ///< The value is a file if it ends in .json, and a name otherwise.
  kReadIfModel,  ///< The same, for the extension of a model.
  kReadIfArray,  ///< The value is NAME=..., and the rest is a file if it ends in .npy.
  kWritten,
};

/// Where a flag's values go. `take` throws for a bad one.
struct Target {
  std::function<void(const std::string&)> take;
  bool repeatable = false;
  std::vector<std::string> hints;  ///< For shell completion.
  PathUse path_use = PathUse::kNone;

  /// The end of a value that is a path, if any is.
  std::optional<std::string> path_in(const std::string& value) const;
};

int64_t parse_integer(const std::string& text, int64_t least, int64_t most);
double parse_real(const std::string& text, double least, double most);
/// The index of `text` among `names`. Throws with the nearest name if it is none of them.
size_t parse_choice(const std::string& text, const std::vector<std::string>& names);

Target into(std::string& text, std::vector<std::string> hints = {});
Target into(std::vector<std::string>& texts);
Target into(bool& is_set, bool meaning = true);
Target comma_list(std::vector<std::string>& texts);
Target comma_list(std::vector<float>& numbers);
/// Reads "7MB", "512KiB" or "1000". kB, MB and GB are powers of 1000.
Target byte_size(std::optional<int64_t>& bytes);

/// For one path, or a list of them. In a config file, they are relative to that file.
template <class Paths>
Target path_to_read(Paths& paths) {
  Target target = into(paths);
  target.path_use = PathUse::kRead;
  return target;
}

template <class Paths>
Target path_to_write(Paths& paths) {
  Target target = into(paths);
  target.path_use = PathUse::kWritten;
  return target;
}

template <class Number>
Target integer(Number& number, int64_t least, int64_t most) {
  return {.take = [=, &number](const std::string& text) { number = parse_integer(text, least, most); }};
}

template <class Number>
Target real(Number& number, double least, double most) {
  return {.take = [=, &number](const std::string& text) { number = parse_real(text, least, most); }};
}

template <class Value, size_t kCount>
std::vector<std::string> names_in(const NameTable<Value, kCount>& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const NamedValue<Value>& entry : table) names.emplace_back(entry.name);
  return names;
}

/// `chosen` is a Value, or an optional one.
template <class Chosen, class Value, size_t kCount>
Target choice(Chosen& chosen, const NameTable<Value, kCount>& table) {
  const auto take = [&chosen, table](const std::string& text) {
    chosen = table[parse_choice(text, names_in(table))].value;
  };
  return {.take = take, .hints = names_in(table)};
}

/// Parsing, config files, --help, the man page and shell completion are all made from these.
struct Flag {
  std::string spelling;  ///< "--soc", "-o,--output", or "model" for a positional argument.
  std::string value;     ///< Stands for the value in help. Empty for a switch or a positional argument.
  Target target;
  std::string help;
  bool required = false;

  std::string name() const;
  bool is_positional() const { return !spelling.starts_with('-'); }
  bool is_switch() const { return value.empty() && !is_positional(); }
};

using Flags = std::vector<Flag>;
constexpr bool kRequired = true;

Flags operator+(Flags first, const Flags& more);
/// Of those that are not positional.
std::vector<std::string> names_of(const Flags& flags);
/// For settings that no parser has seen. Throws a usage error for a flag that is unknown, or required and missing.
void check_names(const Settings& settings, const Flags& flags);
/// Hands the settings to their targets. Throws a usage error for a bad value.
void apply_settings(const Settings& settings, const Flags& flags);

/// Has the guard check that no flag writes a file which another one reads or writes.
void guard_named_files(const Settings& settings, const Flags& flags, FileGuard& guard);

struct Command {
  std::string name, help, example;
  Flags flags;
  std::function<void()> action;

  /// One that only omforge itself calls.
  bool is_hidden() const { return help.empty(); }
};

using Commands = std::vector<Command>;

}  // namespace omf
