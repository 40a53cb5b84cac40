#include "support/text.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "format/error.h"
#include "format/file.h"
#include "support/edit_distance.h"

namespace omf {
namespace {

std::string from_utf16(std::string input, const std::string& path) {
  std::string output(2 * input.size(), '\0');
  char* in = input.data();
  char* out = output.data();
  size_t in_left = input.size();
  size_t out_left = output.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
  }
  require(in_left == 0, path, " is not valid UTF-16; save it as UTF-8");
  output.resize(output.size() - out_left);
  return output;
}

/// How many bytes at the start of `text` are a character that printable() replaces, or 0.
size_t unprintable_prefix(std::string_view text) {
  struct Characters {
    std::string_view first, last;  ///< In UTF-8, which sorts as the code points do.
  };
  // NOLINTBEGIN(misc-misleading-bidirectional)
  constexpr std::array<Characters, 8> kUnprintable{{
      {{"\0", 1}, "\t"},                 // ASCII's controls before the line break,
      {"\v", "\x1F"},                    // and after it.
      {"\x7F", "\x7F"},                  // Delete.
      {"\xC2\x80", "\xC2\x9F"},          // U+0080 to U+009F, of which U+009B acts like ESC [.
      {"\xD8\x9C", "\xD8\x9C"},          // U+061C, the Arabic letter mark.
      {"\xE2\x80\x8E", "\xE2\x80\x8F"},  // U+200E and U+200F, the direction marks.
      {"\xE2\x80\xA8", "\xE2\x80\xAE"},  // U+2028 to U+202E: line separators, embeddings and overrides.
      {"\xE2\x81\xA6", "\xE2\x81\xA9"},  // U+2066 to U+2069, the isolates.
  }};
  // NOLINTEND(misc-misleading-bidirectional)
  for (const auto& [first, last] : kUnprintable) {
    const std::string_view character = text.substr(0, first.size());
    if (character >= first && character <= last) return first.size();
  }
  return 0;
}

template <class Number>
std::optional<Number> parse_whole(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    std::string part = trimmed(text.substr(start, end - start));
    if (!part.empty()) parts.push_back(std::move(part));
    start = end + 1;
  }
  return parts;
}

std::vector<std::string> split_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    lines.emplace_back(text.substr(start, end - start));
    start = end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

std::string trimmed(std::string_view text, std::string_view around) {
  const size_t first = text.find_first_not_of(around);
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(around) + 1 - first));
}

std::optional<int64_t> parse_integer(std::string_view text) { return parse_whole<int64_t>(text); }

std::optional<double> parse_real(std::string_view text) {
  const std::optional<double> number = parse_whole<double>(text.starts_with('+') ? text.substr(1) : text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::string shell_command(std::vector<std::string> words) {
  for (std::string& word : words) {
    const bool needs_quotes = word.empty() || fnmatch("*[!-A-Za-z0-9_=.,:/+@%]*", word.c_str(), 0) == 0;
    if (!needs_quotes) continue;
    std::string quoted;
    for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string{letter};
    word = "'" + quoted + "'";
  }
  return join(words, " ");
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return result;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known, std::string_view prefix) {
  const std::string typed = lowercase(word);
  const auto distance = [&](const std::string& candidate) {
    const std::string other = lowercase(candidate);
    const size_t edits = edit_distance(typed, other);
    const bool abbreviates =
        std::min(typed.size(), other.size()) >= 3 && (other.starts_with(typed) || typed.starts_with(other));
    return abbreviates ? std::min<size_t>(edits, 2) : edits;
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (nearest == known.end() || distance(*nearest) > std::max<size_t>(2, word.size() / 3)) return "";
  return cat("; did you mean '", prefix, *nearest, "'?");
}

bool matches_glob(const std::string& pattern, const std::string& text) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

std::string read_text_file(const std::string& path) {
  std::string text(read_file(path).view());
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return from_utf16(std::move(text), path);
  while (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

std::string readable_bytes(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (bytes < 1000) return cat(bytes, " B");
  if (bytes < 1'000'000) return fmt::format("{:.1f} kB", size / 1e3);
  return fmt::format("{:.2f} MB", size / 1e6);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t replaced = unprintable_prefix(text);
    result += replaced > 0 ? '?' : text.front();
    text.remove_prefix(std::max<size_t>(replaced, 1));
  }
  return result;
}

std::string printable_name(std::string_view name) {
  std::string result = printable(name);
  std::ranges::replace(result, '\n', '?');
  return result;
}

}  // namespace omf
