#include "converter/frontend/dimensions.h"

#include <algorithm>

#include "format/lengths.h"
#include "format/limits.h"
#include "support/text.h"

namespace omf {
namespace {

std::optional<int64_t> parse_length(const std::string& text) {
  const std::optional<int64_t> length = parse_integer(text);
  return length && *length >= 0 && *length <= limits::kDimension ? length : std::nullopt;
}

/// Empty unless the text is a list of different lengths.
std::vector<int64_t> parse_sizes(const std::string& text) {
  std::vector<int64_t> sizes;
  for (const std::string& number : split(text, ',')) {
    const std::optional<int64_t> size = parse_length(number);
    if (!size || std::ranges::count(sizes, *size) > 0) return {};
    sizes.push_back(*size);
  }
  return sizes;
}

}  // namespace

std::vector<NamedLengths> DimensionChoices::combinations() const {
  std::vector<NamedLengths> all(1);
  for (const auto& [name, choices] : sizes) {
    std::vector<NamedLengths> extended;
    for (const NamedLengths& others : all) {
      for (const int64_t size : choices) extended.emplace_back(others)[name] = size;
    }
    all = std::move(extended);
  }
  return all;
}

std::vector<std::string> DimensionChoices::as_text() const {
  std::vector<std::string> lines;
  for (const auto& [name, choices] : sizes) lines.push_back(cat(name, "=", to_string(choices)));
  for (const Dimension& range : ranges) lines.push_back(cat(range.name, "=", range_text(range)));
  for (const auto& [input, axis, range] : ranged_axes) lines.push_back(cat(input, ":", axis, ":", range_text(range)));
  return lines;
}

std::optional<Dimension> parse_range(const std::string& text) {
  const size_t dots = text.find("..");
  if (dots == std::string::npos) return std::nullopt;
  const std::string rest = text.substr(dots + 2);
  const size_t colon = rest.find(':');
  const auto low = parse_length(text.substr(0, dots));
  const auto high = parse_length(rest.substr(0, colon));
  const auto step = colon == std::string::npos ? 1 : parse_length(rest.substr(colon + 1));
  if (!low || !high || !step || *low >= *high || *step == 0 || (*high - *low) % *step != 0) return std::nullopt;
  return Dimension{.low = *low, .high = *high, .step = *step};
}

void parse_dimension(const std::string& text, DimensionChoices& choices) {
  const size_t equals = text.rfind('=');
  const std::string name = text.substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : text.substr(equals + 1);
  std::optional<Dimension> range = parse_range(value);
  const std::vector<int64_t> sizes = parse_sizes(value);
  if (name.empty() || (!range && sizes.empty())) {
    fail_as(ErrorKind::kUsage, "--dim '", text, "' is not valid; write a size (batch=1), several (tokens=32,64), ",
            "a range (tokens=1..256), or one whose top is a whole number of steps above its bottom (width=32..640:8)");
  }
  if (choices.sizes.contains(name) || std::ranges::count(choices.ranges, name, &Dimension::name) > 0)
    fail_as(ErrorKind::kUsage, "--dim names '", name, "' twice");
  if (range) {
    range->name = name;
    choices.ranges.push_back(*range);
  } else {
    choices.sizes[name] = sizes;
  }
}

void parse_length_of_dimension(const std::string& text, NamedLengths& lengths) {
  const size_t equals = text.rfind('=');
  const auto length = equals == std::string::npos ? std::nullopt : parse_length(text.substr(equals + 1));
  if (!length || !lengths.emplace(text.substr(0, equals), *length).second)
    fail_as(ErrorKind::kUsage, "--dim '", text, "' is not valid; give each dimension one length, like tokens=32");
}

Lengths lengths_or_top(const Ranges& ranges, const NamedLengths& named) {
  Lengths lengths = highest_lengths(ranges);
  for (const auto& [name, length] : named) {
    const size_t index = find_dimension(ranges, name);
    check_length(ranges.dimensions[index], length);
    lengths[index] = length;
  }
  return lengths;
}

std::optional<int64_t> length_of_symbol(const std::string& symbol, const NamedLengths& lengths) {
  if (lengths.contains(symbol)) return lengths.at(symbol);
  if (symbol.find('+') == std::string::npos) return std::nullopt;
  int64_t sum = 0;
  for (const std::string& part : split(symbol, '+')) {
    const std::optional<int64_t> length = lengths.contains(part) ? lengths.at(part) : parse_length(part);
    if (!length) return std::nullopt;
    sum += *length;
  }
  return sum;
}

}  // namespace omf
