#include "cli/flag.h"

#include <fmt/format.h>

#include <cfloat>
#include <charconv>
#include <sstream>

#include "converter/frontend/load_model.h"
#include "support/text.h"

namespace omf {
namespace {

/// Without the spaces around a number, and its plus sign.
std::string bare_number(const std::string& text) {
  const std::string number = trimmed(text, " ");
  return number.starts_with('+') ? number.substr(1) : number;
}

int64_t parse_byte_size(const std::string& text) {
  static const std::map<std::string, double> units{{"", 1},         {"b", 1},        {"k", 1e3},     {"kb", 1e3},
                                                   {"m", 1e6},      {"mb", 1e6},     {"g", 1e9},     {"gb", 1e9},
                                                   {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}};
  constexpr double kMostBytes = 1e18;  // Still an int64_t.
  double number = 0;
  std::string unit = lowercase(std::from_chars(text.data(), text.data() + text.size(), number).ptr);
  std::erase(unit, ' ');
  require(units.contains(unit) && number > 0 && number * units.at(unit) < kMostBytes, "'", text,
          "' is not a size; write it like 7MB, 512KiB or 1000");
  return std::llround(number * units.at(unit));
}

Target split_at_commas(const std::function<void(const std::string&)>& take) {
  const auto take_each = [take](const std::string& text) {
    std::istringstream parts(text);
    for (std::string part; std::getline(parts, part, ',');) {
      require(!part.empty(), "'", text, "' has an empty item");
      take(part);
    }
  };
  return {.take = take_each, .repeatable = true};
}

}  // namespace

int64_t parse_integer(const std::string& text, int64_t least, int64_t most) {
  const auto number = parse_integer(bare_number(text));
  require(number && least <= *number && *number <= most, "write a whole number from ", least, " to ", most, ", not '",
          text, "'");
  return *number;
}

double parse_real(const std::string& text, double least, double most) {
  const auto number = parse_real(bare_number(text));
  require(number.has_value(), "write a number, not '", text, "'");
  require(least <= *number && *number <= most,
          fmt::format("it is at least {:g} and at most {:g}, not {}", least, most, text));
  return *number;
}

size_t parse_choice(const std::string& text, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, text);
  require(found != names.end(), "it is '", text, "', but must be one of ", join(names), suggestion(text, names));
  return found - names.begin();
}

std::optional<std::string> Target::path_in(const std::string& value) const {
  const auto path_if = [](bool is_path, const std::string& path) {
    return is_path ? std::optional(path) : std::nullopt;
  };
  if (path_use == PathUse::kReadIfJson) return path_if(lowercase(value).ends_with(".json"), value);
  if (path_use == PathUse::kReadIfModel) return path_if(has_model_extension(value), value);
  if (path_use == PathUse::kReadIfArray)
    return path_if(lowercase(value).ends_with(".npy"), value.substr(value.find('=') + 1));
  return path_if(path_use != PathUse::kNone && !value.empty(), value);
}

Target into(std::string& text, std::vector<std::string> hints) {
  return {.take = [&text](const std::string& given) { text = given; }, .hints = std::move(hints)};
}

Target into(std::vector<std::string>& texts) {
  return {.take = [&texts](const std::string& given) { texts.push_back(given); }, .repeatable = true};
}

Target into(bool& is_set, bool meaning) {
  return {.take = [&is_set, meaning](const std::string& given) {
    require(given == "true" || given == "false", "write true or false, not '", given, "'");
    is_set = (given == "true") == meaning;
  }};
}

Target comma_list(std::vector<std::string>& texts) { return split_at_commas(into(texts).take); }

Target comma_list(std::vector<float>& numbers) {
  return split_at_commas([&numbers](const std::string& text) {
    numbers.push_back(static_cast<float>(parse_real(text, -FLT_MAX, FLT_MAX)));
  });
}

Target byte_size(std::optional<int64_t>& bytes) {
  return {.take = [&bytes](const std::string& text) { bytes = parse_byte_size(text); }};
}

std::string Flag::name() const { return is_positional() ? spelling : spelling.substr(spelling.find("--") + 2); }

Flags operator+(Flags first, const Flags& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

std::vector<std::string> names_of(const Flags& flags) {
  std::vector<std::string> names;
  for (const Flag& flag : flags) {
    if (!flag.is_positional()) names.push_back(flag.name());
  }
  return names;
}

void check_names(const Settings& settings, const Flags& flags) {
  for (const auto& [name, values] : settings) {
    if (std::ranges::count(flags, name, &Flag::name) == 0)
      fail_as(ErrorKind::kUsage, "unknown flag '--", name, "'", suggestion(name, names_of(flags), "--"));
  }
  for (const Flag& flag : flags) {
    const auto found = settings.find(flag.name());
    const bool is_given = found != settings.end() && !found->second.empty();
    if (flag.required && !is_given) fail_as(ErrorKind::kUsage, "--", flag.name(), " is required");
  }
}

void apply_settings(const Settings& settings, const Flags& flags) {
  for (const Flag& flag : flags) {
    const auto found = settings.find(flag.name());
    if (found == settings.end()) continue;
    try {
      require(flag.target.repeatable || found->second.size() <= 1, "give one value, not ", join(found->second));
      for (const std::string& value : found->second) {
        require(!value.empty(), "the value is empty");  // Usually a variable that a script forgot to set.
        flag.target.take(value);
      }
    } catch (const Error& error) {
      fail_as(ErrorKind::kUsage, flag.is_positional() ? "" : "--", flag.name(), ": ", error.what());
    }
  }
}

void guard_named_files(const Settings& settings, const Flags& flags, FileGuard& guard) {
  for (const Flag& flag : flags) {
    const auto found = settings.find(flag.name());
    if (found == settings.end()) continue;
    const std::string role = flag.is_positional() ? "the " + flag.name() : "the file of --" + flag.name();
    for (const std::string& value : found->second) {
      if (flag.target.path_use == PathUse::kWritten) {
        guard.writes(value, role);
      } else if (const auto path = flag.target.path_in(value)) {
        guard.reads(*path, role);
      }
    }
  }
}

}  // namespace omf
