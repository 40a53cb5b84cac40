// Lists that give each sample some numbers, keypoints or a text, and lists of pairs.

#include <algorithm>
#include <set>

#include "calibration/labels/readers.h"
#include "calibration/tasks/layouts.h"
#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

const TensorType& labelled_type(const Task& task) { return task.model().outputs.types[task.output_index(0)]; }

/// One label for every sample, from a row each.
Labels label_each(const LabelTable& table, const SampleSet& samples, std::string_view advice,
                  const std::function<Label(const LabelRow&)>& read) {
  Labels labels(samples.size());
  std::vector<std::string> lines(samples.size());
  table.for_each_row([&](const LabelRow& row) {
    require(lines[row.sample].empty() || lines[row.sample] == row.line, "this sample already has another label");
    lines[row.sample] = row.line;
    labels[row.sample] = read(row);
  });
  require_all_labelled(labels, table.path(), samples, advice);
  return labels;
}

/// The columns in which some row has a number, but for the samples' names and the rows' ids.
std::vector<size_t> number_columns(const LabelTable& table) {
  std::set<size_t> columns;
  for (const LabelRow& row : table.rows()) {
    for (size_t column = 0; column < row.fields.size(); ++column) {
      if (column != row.sample_column && !table.is_id_column(column) && row.is_number(column)) columns.insert(column);
    }
  }
  return {columns.begin(), columns.end()};
}

/// Finds the `count` numbers that each row of a table gives its sample.
class NumberFields {
 public:
  NumberFields(const LabelTable& table, int64_t count)
      : count_(count), titled_(table.label_columns()), numeric_(number_columns(table)) {}

  std::vector<double> read(const LabelRow& row) const {
    std::vector<double> numbers;
    for (const std::string& field : fields_of(row)) numbers.push_back(row.number(field));
    return numbers;
  }

 private:
  /// What the header calls labels, or else the only numbers that there are, or else all after the file name.
  std::vector<std::string> fields_of(const LabelRow& row) const {
    for (const std::vector<size_t>* columns : {&titled_, &numeric_}) {
      if (std::ssize(*columns) != count_ || columns->empty() || columns->back() >= row.fields.size()) continue;
      std::vector<std::string> fields(count_);
      std::ranges::transform(*columns, fields.begin(), [&](size_t column) { return row.fields[column]; });
      return fields;
    }
    std::vector<std::string> after = row.fields_after();
    require(std::ssize(after) == count_, "it has ", after.size(), " value(s) after the file name, but the model gives ",
            count_, "; remove the other columns, or put \"target\" into the titles of the right ones");
    return after;
  }

  int64_t count_;
  std::vector<size_t> titled_, numeric_;
};

/// A text may hold the separator without quotes, so only a header or a single field can bound it.
std::string transcript_of_row(const LabelRow& row, const LabelTable& table) {
  const auto column = table.find_column({"text", "transcript", "transcription", "words", "label"});
  if (column && row.separator != ' ' && row.fields.size() == table.titles().size()) return row.fields[*column];
  const std::vector<std::string> after = row.fields_after();
  const bool is_quoted_whole = after.size() == 1 && row.line.ends_with('"');
  if (after.empty() || is_quoted_whole) return join(after);
  const std::string& name = row.fields[row.sample_column];
  const size_t name_end = std::min(row.line.find(name), row.line.size()) + name.size();
  const size_t separator = row.line.find(row.separator, name_end);
  if (separator == std::string::npos) return join(after, " ");
  // A spreadsheet fills a row up with empty fields.
  std::string text = trimmed(row.line.substr(separator + 1));
  return after.size() == 1 && row.separator != ' ' ? trimmed(text, std::string{row.separator, ' '}) : text;
}

}  // namespace

Labels read_number_list(const LabelTable& table, const SampleSet& samples, const Task& task) {
  const NumberFields fields(table, labelled_type(task).elements());
  return label_each(table, samples, "write lines like \"house.jpg 12.5\"",
                    [&](const LabelRow& row) { return NumberLabels{.values = fields.read(row)}; });
}

Labels read_point_list(const LabelTable& table, const SampleSet& samples, const Task& task) {
  const TensorType& type = labelled_type(task);
  const auto rows = point_layout(type);
  const int64_t count = rows ? rows->points : grid_layout(type, task.model().picture_size()).value().channels;
  const NumberFields fields(table, 2 * count);
  return label_each(table, samples, "write lines like \"face.jpg x1 y1 x2 y2\"", [&](const LabelRow& row) {
    const std::vector<double> numbers = fields.read(row);
    PointLabels label;
    for (size_t at = 0; at < numbers.size(); at += 2) {
      const Keypoint point{.x = numbers[at], .y = numbers[at + 1]};
      label.points.push_back(point.x < 0 && point.y < 0 ? std::nullopt : std::optional(point));
    }
    return label;
  });
}

Labels read_transcript_list(const LabelTable& table, const SampleSet& samples, const Task& task) {
  require(!task.class_names().empty(),
          "transcripts need the model's characters; give them with --class-names, one per line");
  return label_each(table, samples, "write lines of a file name, a tab and the text",
                    [&](const LabelRow& row) { return Transcript{.text = transcript_of_row(row, table)}; });
}

Labels read_pair_list(const LabelTable& table, const SampleSet& samples) {
  Labels labels(samples.size());
  const auto pairs_of = [&](size_t sample) -> std::vector<PairLabels::Pair>& {
    if (!std::holds_alternative<PairLabels>(labels[sample])) labels[sample] = PairLabels{};
    return std::get<PairLabels>(labels[sample]).pairs;
  };
  std::set<bool> answers;
  table.for_each_row([&](const LabelRow& row) {
    std::vector<std::string> fields = row.fields_after();
    // VoxCeleb's lists have the answer first.
    if (fields.size() == 1 && row.fields_before().size() == 1) fields.push_back(row.fields_before().front());
    const auto is_same = fields.size() >= 2 ? parse_yes_or_no(fields.back()) : std::nullopt;
    require(is_same.has_value(),
            "expected two file names, and 1 if they show the same or else 0, found: ", printable_name(row.line));
    fields.pop_back();
    const auto other = table.index().find(join(fields, " "));
    if (!other) return;
    pairs_of(*other);
    pairs_of(row.sample).push_back({.other = samples.name(*other), .is_same = *is_same});
    answers.insert(*is_same);
  });
  require(answers.size() == 2, table.path(),
          " needs pairs of samples that show the same and pairs that do not; write lines like \"a.jpg b.jpg 1\"");
  return labels;
}

}  // namespace omf
