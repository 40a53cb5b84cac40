#include "cli/flag.h"

#include <cfloat>
#include <charconv>
#include <sstream>

#include "converter/options.h"
#include "support/text.h"

namespace omf {
namespace {

template <class Number>
std::optional<Number> parse_whole_text(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" +")));
  text = text.substr(0, text.find_last_not_of(' ') + 1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

Target split_at_commas(const std::function<void(const std::string&)>& take) {
  const auto take_each = [take](const std::string& text) {
    std::istringstream parts(text);
    for (std::string part; std::getline(parts, part, ',');) {
      require(!part.empty(), "'", text, "' has an empty item");
      take(part);
    }
  };
  return {take_each, true};
}

}  // namespace

int64_t parse_integer(const std::string& text, int64_t least, int64_t most) {
  const auto number = parse_whole_text<int64_t>(text);
  require(number && least <= *number && *number <= most, "write a whole number from ", least, " to ", most, ", not '",
          text, "'");
  return *number;
}

double parse_real(const std::string& text, double least, double most) {
  const auto number = parse_whole_text<double>(text);
  require(number.has_value(), "write a number, not '", text, "'");
  require(least <= *number && *number <= most, "it is at least ", least, " and at most ", most, ", not ", text);
  return *number;
}

Target into(std::string& text, std::vector<std::string> hints) {
  return {[&text](const std::string& given) { text = given; }, false, std::move(hints)};
}

Target into(std::vector<std::string>& texts) {
  return {[&texts](const std::string& given) { texts.push_back(given); }, true};
}

Target into(bool& is_set, bool meaning) {
  return {[&is_set, meaning](const std::string& given) {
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
  return {[&bytes](const std::string& text) { bytes = parse_byte_size(text); }};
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

}  // namespace omf
