#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace omf {

/// Values as they would be typed, by the flag's name without its dashes.
using Settings = std::map<std::string, std::vector<std::string>>;

/// Where a flag's values go. `take` throws for a bad one.
struct Target {
  std::function<void(const std::string&)> take;
  bool repeatable = false;
  std::vector<std::string> hints;  ///< For shell completion.
};

int64_t parse_integer(const std::string& text, int64_t least, int64_t most);
double parse_real(const std::string& text, double least, double most);

Target into(std::string& text, std::vector<std::string> hints = {});
Target into(std::vector<std::string>& texts);
Target into(bool& is_set, bool meaning = true);
Target comma_list(std::vector<std::string>& texts);
Target comma_list(std::vector<float>& numbers);
Target byte_size(std::optional<int64_t>& bytes);

template <class Number>
Target integer(Number& number, int64_t least, int64_t most) {
  return {[=, &number](const std::string& text) { number = parse_integer(text, least, most); }};
}

template <class Number>
Target real(Number& number, double least, double most) {
  return {[=, &number](const std::string& text) { number = parse_real(text, least, most); }};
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
};

using Flags = std::vector<Flag>;
constexpr bool kRequired = true;

Flags operator+(Flags first, const Flags& more);
/// Of those that are not positional.
std::vector<std::string> names_of(const Flags& flags);
/// Hands the settings to their targets. Throws a usage error for a bad value.
void apply_settings(const Settings& settings, const Flags& flags);

struct Command {
  std::string name, help, example;
  Flags flags;
  std::function<void()> action;

  /// One that only omforge itself calls.
  bool is_hidden() const { return help.empty(); }
};

using Commands = std::vector<Command>;

}  // namespace omf
