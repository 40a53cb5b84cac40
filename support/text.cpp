#include "support/text.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <iconv.h>

#include <algorithm>
#include <numeric>

#include "format/error.h"
#include "format/file.h"

namespace omf {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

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

}  // namespace

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

std::string shell_command(std::vector<std::string> words) {
  for (std::string& word : words) {
    if (!word.empty() && fnmatch("*[!-A-Za-z0-9_=.,:/+@%]*", word.c_str(), 0) != 0) continue;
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
  return bytes < 1000        ? cat(bytes, " B")
         : bytes < 1'000'000 ? fmt::format("{:.1f} kB", size / 1e3)
                             : fmt::format("{:.2f} MB", size / 1e6);
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return (letter < ' ' && letter != '\n') || letter == 0x7F; }, '?');
  return text;
}

}  // namespace omf
