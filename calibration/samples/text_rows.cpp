#include "calibration/samples/text_rows.h"

#include <algorithm>

#include "format/error.h"
#include "support/text.h"

namespace omf {

std::vector<std::string> read_trimmed_lines(const std::string& path) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::vector<std::string> lines = split_lines(read_text_file(path));
  for (std::string& line : lines) {
    require(line.find('\0') == std::string::npos, path, " is not plain text; save it as UTF-8 text or CSV");
    for (size_t at = line.find(kNoBreakSpace); at != std::string::npos; at = line.find(kNoBreakSpace, at))
      line.replace(at, kNoBreakSpace.size(), " ");
    // A tab at the start stands for an empty field. Old Windows tools end a file with Ctrl-Z.
    line = trimmed(line, " \x1A");
    line.erase(line.find_last_not_of(" \t") + 1);
  }
  return lines;
}

std::vector<std::string> split_fields(std::string_view line, char separator) {
  std::vector<std::string> fields(1);
  bool is_quoted = false;
  for (size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    std::string& field = fields.back();
    const bool separates = letter == separator || (separator == ' ' && letter == '\t');
    if (letter == '"' && is_quoted && line.substr(at).starts_with("\"\"")) {
      field += line[++at];
    } else if (letter == '"' && (is_quoted || trimmed(field).empty())) {
      is_quoted = !is_quoted;
    } else if (separates && !is_quoted) {
      fields.emplace_back();
    } else {
      field += letter;
    }
  }
  for (std::string& field : fields) field = trimmed(field);
  if (separator == ' ') std::erase(fields, "");
  return fields;
}

std::string as_lines(const std::vector<std::string>& items) {
  constexpr size_t kMostShown = 50;
  std::string text;
  for (size_t index = 0; index < std::min(items.size(), kMostShown); ++index) text.append("\n  ").append(items[index]);
  return items.size() <= kMostShown ? text : cat(text, "\n  and ", items.size() - kMostShown, " more");
}

}  // namespace omf
