#include <algorithm>
#include <filesystem>
#include <set>

#include "calibration/labels/readers.h"
#include "calibration/samples/sample_files.h"
#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;

/// From the columns that the header calls labels; else from those after the sample's name, or else those before it.
int64_t class_of_row(const LabelRow& row, const LabelTable& table, const Task& task) {
  const bool has_header = row.separator != ' ' || row.fields.size() == table.titles().size();
  std::vector<size_t> label_columns = has_header ? table.label_columns() : std::vector<size_t>();
  std::erase(label_columns, row.sample_column);
  std::vector<std::string> words;
  std::vector<std::string> others;
  for (size_t column = 0; column < row.fields.size(); ++column) {
    const std::string& field = row.fields[column];
    if (field.empty() || column == row.sample_column || (has_header && table.is_id_column(column))) continue;
    if (label_columns.empty()) {
      (column > row.sample_column ? words : others).push_back(field);
    } else if (std::ranges::count(label_columns, column) > 0) {
      words.push_back(field);
    }
  }
  if (words.empty()) words.swap(others);
  if (row.separator == ' ' && find_class(join(words, " "), task)) words = {join(words, " ")};
  require(!words.empty(), "expected a file name and one class, but it has no class; a header calls its column 'label'");

  // Further words, such as "train" or a name beside its number, do no harm as long as they name no other class.
  const auto is_class = [&](const std::string& word) { return find_class(word, task).has_value(); };
  const auto first = std::ranges::find_if(words, is_class);
  const int64_t label = parse_class(first != words.end() ? *first : words.front(), task);
  words.insert(words.end(), others.begin(), others.end());
  const auto names_another = [&](const std::string& word) { return find_class(word, task).value_or(label) != label; };
  if (std::ranges::any_of(words, names_another)) {
    fail("expected a file name and one class, found: ", printable_name(row.line),
         "; add a header that calls one column 'label'");
  }
  return label;
}

/// Whether two names differ only in their numbers, and the first has the larger one: "10.jpg" and "2.jpg".
bool is_numbered_higher(std::string_view first, std::string_view second) {
  constexpr std::string_view kDigits = "0123456789";
  std::optional<bool> is_higher;
  while (!first.empty() && !second.empty()) {
    const size_t first_digits = std::min(first.find_first_not_of(kDigits), first.size());
    const size_t second_digits = std::min(second.find_first_not_of(kDigits), second.size());
    const bool are_numbers = first_digits > 0 && second_digits > 0;
    if (!are_numbers && first[0] != second[0]) return false;
    const auto first_number = parse_integer(first.substr(0, first_digits));
    const auto second_number = parse_integer(second.substr(0, second_digits));
    if (are_numbers && !is_higher && first_number != second_number) is_higher = first_number > second_number;
    first.remove_prefix(are_numbers ? first_digits : 1);
    second.remove_prefix(are_numbers ? second_digits : 1);
  }
  return first.empty() && second.empty() && is_higher.value_or(false);
}

/// Folders are read in the order of their bytes, in which 10.jpg comes before 2.jpg, whereas people count.
void require_plain_order(const SampleSet& samples, const std::string& path) {
  for (size_t index = 1; index < samples.size(); ++index) {
    const std::string first = samples.name(index - 1);
    const std::string second = samples.name(index);
    if (first < second && is_numbered_higher(first, second)) {
      fail(path, " has classes without file names, and their order is unclear: '", printable_name(first),
           "' is read before '", printable_name(second), "'; write lines like \"cat.jpg 3\"");
    }
  }
}

/// A list of nothing but classes, one for each sample in order. Nothing if it is no such list.
std::optional<Labels> read_bare_classes(const LabelTable& table, const SampleSet& samples, const Task& task) {
  // A class that is also the stem of a sample gives a row of one field.
  const auto has_label = [](const LabelRow& row) { return row.fields.size() > 1; };
  std::vector<std::string> words;
  for (const std::string& line : table.lines()) {
    const std::string word = trimmed(line, "\"\t");
    if (find_class(word, task)) words.push_back(word);
  }
  if (words.empty() || std::ranges::any_of(table.rows(), has_label)) return std::nullopt;
  require(words.size() == samples.size(), table.path(), " has ", words.size(), " classes without file names, for ",
          samples.size(), " samples; write lines like \"cat.jpg 3\"");
  require_plain_order(samples, table.path());
  Labels labels;
  for (const std::string& word : words)
    labels.emplace_back(with_context(table.path(), [&] { return parse_class(word, task); }));
  return labels;
}

}  // namespace

std::optional<int64_t> find_class(const std::string& word, const Task& task) {
  const auto named = std::ranges::find(task.class_names(), word);
  if (named != task.class_names().end() && !word.empty()) return named - task.class_names().begin();
  if (task.kind() == TaskKind::kDecide) {
    if (const auto answer = parse_yes_or_no(word)) return *answer ? 1 : 0;
  }
  return parse_count(word);
}

int64_t parse_class(const std::string& word, const Task& task) {
  const auto found = find_class(word, task);
  if (!found && task.class_names().empty())
    fail("'", printable_name(word), "' is not a class number; to use names, give --class-names");
  if (!found) fail("'", printable_name(word), "' is not among the class names", suggestion(word, task.class_names()));
  require(task.class_count() == 0 || *found < task.class_count(), "label ", *found, " is beyond the model's ",
          task.class_count(), " classes; labels count from 0");
  return *found;
}

Labels read_class_list(const LabelTable& table, const SampleSet& samples, const Task& task) {
  if (auto bare = read_bare_classes(table, samples, task)) return std::move(*bare);
  Labels labels(samples.size());
  table.for_each_row([&](const LabelRow& row) {
    const int64_t label = class_of_row(row, table, task);
    const auto* earlier = std::get_if<int64_t>(&labels[row.sample]);
    require(earlier == nullptr || *earlier == label, "this sample already has another label");
    labels[row.sample] = label;
  });
  require_all_labelled(labels, table.path(), samples, "write lines like \"cat.jpg 3\"");
  return labels;
}

Labels read_class_folders(const std::string& folder, const SampleSet& samples, const Task& task) {
  std::set<std::string> subfolders;
  for (const auto& item : fs::directory_iterator(folder)) {
    if (item.is_directory() && !is_clutter(item.path())) subfolders.insert(item.path().filename());
  }
  const auto is_number = [](const std::string& name) { return parse_count(name).has_value(); };
  const bool count_in_order = task.class_names().empty() && !std::ranges::all_of(subfolders, is_number);
  if (count_in_order && task.class_count() > 0 && std::ssize(subfolders) != task.class_count()) {
    fail(folder, " has ", subfolders.size(), " class subfolders, but the model has ", task.class_count(),
         " classes; give --class-names, or a subfolder for each class, even an empty one");
  }
  Labels labels;
  for (size_t index = 0; index < samples.size(); ++index) {
    const fs::path name = samples.name(index);
    require(name.has_parent_path(), "sample '", printable_name(name.string()),
            "' is not in a class subfolder; move it, or give --labels a list");
    const std::string subfolder = *name.begin();
    require(!count_in_order || subfolders.contains(subfolder), folder, " has no subfolder '", printable_name(subfolder),
            "'; give --labels the folder of the samples");
    labels.emplace_back(count_in_order
                            ? std::distance(subfolders.begin(), subfolders.find(subfolder))
                            : with_context("a class subfolder", [&] { return parse_class(subfolder, task); }));
  }
  return labels;
}

}  // namespace omf
