#include "calibration/labels/label_table.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <tuple>

#include "calibration/samples/sample_files.h"
#include "calibration/samples/text_rows.h"
#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

bool holds_any(const std::string& title, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return title.find(word) != std::string::npos; });
}

bool is_label_title(const std::string& title) {
  return holds_any(title, {"label", "class", "categor", "target", "truth"}) || title == "y" || title == "gt";
}

bool is_file_title(const std::string& title) {
  return holds_any(title, {"file", "fname", "path", "image", "img", "picture", "photo", "sample"}) &&
         !is_label_title(title);
}

bool is_file_name(const std::string& field) { return sample_kind(field).has_value(); }

std::string plain_title(const std::string& field) {
  std::string title = lowercase(field);
  std::erase_if(title, [](unsigned char letter) { return std::ispunct(letter) != 0 || letter == ' '; });
  return title;
}

std::vector<std::string> filled_fields(std::vector<std::string> fields) {
  std::erase(fields, "");
  return fields;
}

std::optional<double> parse_number(std::string field, char separator) {
  if (separator == ';') std::ranges::replace(field, ',', '.');
  return parse_real(field);
}

/// How surely a field names a sample. A bare number may as well be a class or a row's id.
enum class Naming : uint8_t { kNone, kNumber, kStem, kFileName };

Naming naming_of(const std::string& field, const SampleIndex& index) {
  if (!index.knows(field)) return Naming::kNone;
  if (is_file_name(field)) return Naming::kFileName;
  return parse_real(field) ? Naming::kNumber : Naming::kStem;
}

}  // namespace

std::optional<int64_t> parse_count(const std::string& text) {
  if (lowercase(text).find("e+") != std::string::npos) {
    const double real = parse_real(text).value_or(-1);
    const bool is_count = real >= 0 && real <= INT32_MAX && real == std::floor(real);
    return is_count ? std::optional(static_cast<int64_t>(real)) : std::nullopt;
  }
  const size_t point = std::min(text.find_first_of(".,"), text.size());
  const bool is_whole = text.find_first_not_of('0', point + 1) == std::string::npos;
  const bool may_be_thousands = text.ends_with(",000");
  const auto number = parse_integer(text.substr(0, point));
  return is_whole && !may_be_thousands && number >= 0 ? number : std::nullopt;
}

std::optional<bool> parse_yes_or_no(const std::string& text) {
  const std::string word = lowercase(text);
  if (parse_count(word) == 1 || word == "true" || word == "yes") return true;
  if (parse_count(word) == 0 || word == "false" || word == "no") return false;
  return std::nullopt;
}

std::vector<std::string> LabelRow::fields_before() const {
  return filled_fields({fields.begin(), fields.begin() + static_cast<ptrdiff_t>(sample_column)});
}

std::vector<std::string> LabelRow::fields_after() const {
  return filled_fields({fields.begin() + static_cast<ptrdiff_t>(sample_column) + 1, fields.end()});
}

double LabelRow::number(const std::string& field) const {
  const auto value = parse_number(field, separator);
  if (!value) fail("'", printable_name(field), "' is not a number; write it like 12.5");
  return *value;
}

bool LabelRow::is_number(size_t column) const { return parse_number(fields[column], separator).has_value(); }

LabelTable::LabelTable(std::string path, const SampleSet& samples)
    : path_(std::move(path)), index_(samples), lines_(read_trimmed_lines(path_)) {
  std::vector<LabelRow> rows;
  for (size_t line = 0; line < lines_.size(); ++line) {
    auto row = split_row(lines_[line]);
    if (!row) continue;
    row->line_number = line + 1;
    rows.push_back(std::move(*row));
  }
  if (rows.empty()) return;
  find_header(rows.front());
  const size_t column = choose_sample_column(rows);
  for (LabelRow& row : rows) {
    if (column >= row.fields.size()) continue;
    const auto sample =
        with_context(cat(path_, ", line ", row.line_number), [&] { return index_.find(row.fields[column]); });
    if (!sample) continue;
    row.sample_column = column;
    row.sample = *sample;
    rows_.push_back(std::move(row));
  }
}

/// Without quotes, only the samples themselves show where a name with spaces ends.
std::vector<std::string> LabelTable::split_at_spaces(const std::string& line) const {
  std::vector<std::string> words = split_fields(line, ' ');
  const auto joined = [&](ptrdiff_t count) { return join({words.begin(), words.begin() + count}, " "); };
  // A name is looked for among the first few words only, which keeps a row of many numbers quick.
  constexpr ptrdiff_t kMostWordsInName = 16;
  ptrdiff_t name_words = 0;
  for (ptrdiff_t count = 1; count <= std::min(std::ssize(words), kMostWordsInName); ++count) {
    const Naming naming = naming_of(joined(count), index_);
    if (naming == Naming::kFileName || (naming != Naming::kNone && count < std::ssize(words))) name_words = count;
    if (naming == Naming::kFileName) break;
  }
  // A class may also come first, and have spaces itself.
  const auto first_file = std::ranges::find_if(words, is_file_name);
  const bool ends_in_name = name_words == 0 && words.size() > 2 && first_file == words.end() - 1;
  const ptrdiff_t first_words = ends_in_name ? std::ssize(words) - 1 : name_words;
  if (first_words > 1) {
    words.front() = joined(first_words);
    words.erase(words.begin() + 1, words.begin() + first_words);
  }
  return words;
}

/// Splits at the separator under which a field most surely names a sample.
std::optional<LabelRow> LabelTable::split_row(const std::string& line) const {
  std::optional<LabelRow> best;
  Naming surest = Naming::kNone;
  for (const char separator : cat(kFieldSeparators, " ")) {
    if (surest == Naming::kFileName) break;
    if (separator != ' ' && line.find(separator) == std::string::npos) continue;
    const std::vector<std::string> fields = separator == ' ' ? split_at_spaces(line) : split_fields(line, separator);
    for (const std::string& field : fields) {
      const Naming naming = naming_of(field, index_);
      if (naming <= surest) continue;
      surest = naming;
      best = LabelRow{.line = line, .separator = separator, .fields = fields};
    }
  }
  const bool is_comment = line.starts_with('#') && !(best && index_.knows(best->fields.front()));
  return is_comment ? std::nullopt : best;
}

/// The last line before the rows that has a known title, and names no file. Titles and notes may stand above it.
void LabelTable::find_header(const LabelRow& first_row) {
  for (size_t line = 0; line + 1 < first_row.line_number; ++line) {
    std::vector<std::string> titles = split_fields(lines_[line], first_row.separator);
    const bool names_a_file = std::ranges::any_of(titles, is_file_name);
    const bool has_a_number =
        std::ranges::any_of(titles, [](const std::string& field) { return parse_real(field).has_value(); });
    if (names_a_file || has_a_number || lines_[line].starts_with('#')) continue;
    std::ranges::transform(titles, titles.begin(), plain_title);
    const bool has_known_title =
        std::ranges::any_of(titles, is_label_title) || std::ranges::any_of(titles, is_file_title);
    // Words that are split by spaces may as well be a sentence.
    const bool has_the_width =
        first_row.separator == ' ' ? titles.size() == first_row.fields.size() : filled_fields(titles).size() >= 2;
    if (has_known_title && has_the_width) titles_ = std::move(titles);
  }
}

size_t LabelTable::choose_sample_column(const std::vector<LabelRow>& rows) const {
  std::map<size_t, Naming> surest;
  std::map<size_t, std::set<std::string>> names;
  for (const LabelRow& row : rows) {
    for (size_t column = 0; column < row.fields.size(); ++column) {
      const Naming naming = naming_of(row.fields[column], index_);
      if (naming == Naming::kNone) continue;
      surest[column] = std::max(surest[column], naming);
      names[column].insert(row.fields[column]);
    }
  }
  const auto evidence = [&](const auto& entry) {
    const size_t column = entry.first;
    const std::string title = column < titles_.size() ? titles_[column] : "";
    const bool has_file_names = entry.second == Naming::kFileName;
    // Of two columns of file names, as in a list of pairs, the first is taken.
    if (has_file_names) return std::tuple(true, true, true, entry.second, size_t{0});
    return std::tuple(false, is_file_title(title), !is_label_title(title), entry.second, names[column].size());
  };
  return std::ranges::max_element(surest, {}, evidence)->first;
}

std::vector<size_t> LabelTable::label_columns() const {
  std::vector<size_t> columns;
  for (size_t column = 0; column < titles_.size(); ++column) {
    if (is_label_title(titles_[column])) columns.push_back(column);
  }
  return columns;
}

bool LabelTable::is_id_column(size_t column) const {
  // pandas leaves its index without a title, and calls it "Unnamed: 0" when it has read it back.
  static const std::set<std::string> id_titles{"", "id", "index", "no", "row", "unnamed0"};
  return column < titles_.size() && id_titles.contains(titles_[column]);
}

std::optional<size_t> LabelTable::find_column(std::initializer_list<std::string_view> titles) const {
  const auto found = std::find_first_of(titles_.begin(), titles_.end(), titles.begin(), titles.end());
  return found == titles_.end() ? std::nullopt : std::optional<size_t>(found - titles_.begin());
}

void LabelTable::for_each_row(const std::function<void(const LabelRow&)>& read) const {
  for (const LabelRow& row : rows_) with_context(cat(path_, ", line ", row.line_number), [&] { read(row); });
}

}  // namespace omf
