#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "calibration/labels/sample_index.h"

namespace omf {

/// A line of a list, split into fields, of which one names a sample.
struct LabelRow {
  size_t line_number = 0;
  std::string line;
  char separator = ' ';
  std::vector<std::string> fields;
  size_t sample_column = 0;
  size_t sample = 0;

  // The fields that are not empty, on either side of the sample's.
  std::vector<std::string> fields_before() const;
  std::vector<std::string> fields_after() const;
  /// A field as a number. Where semicolons separate the fields, it may have a decimal comma.
  double number(const std::string& field) const;
  bool is_number(size_t column) const;
};

/// A list or CSV file with one column of sample names. Lines that name no sample are passed over, since a list often
/// covers a larger data set. What the other columns hold is up to each task's reader.
class LabelTable {
 public:
  LabelTable(std::string path, const SampleSet& samples);

  const std::string& path() const { return path_; }
  const SampleIndex& index() const { return index_; }
  /// All of them, trimmed.
  const std::vector<std::string>& lines() const { return lines_; }
  const std::vector<LabelRow>& rows() const { return rows_; }

  /// The titles of the columns, in lower case and without spaces and punctuation. Empty without a header.
  const std::vector<std::string>& titles() const { return titles_; }
  /// The columns whose titles say that they hold a class or a label.
  std::vector<size_t> label_columns() const;
  /// Whether the header calls it a row's number.
  bool is_id_column(size_t column) const;
  /// The first column with any of these titles.
  std::optional<size_t> find_column(std::initializer_list<std::string_view> titles) const;

  /// An error gets the file and the line's number.
  void for_each_row(const std::function<void(const LabelRow&)>& read) const;

 private:
  std::optional<LabelRow> split_row(const std::string& line) const;
  std::vector<std::string> split_at_spaces(const std::string& line) const;
  void find_header(const LabelRow& first_row);
  size_t choose_sample_column(const std::vector<LabelRow>& rows) const;

  std::string path_;
  SampleIndex index_;
  std::vector<std::string> lines_;
  std::vector<LabelRow> rows_;
  std::vector<std::string> titles_;
};

/// A whole number that is not negative, also as spreadsheets and numpy.savetxt write it: "3.0", "3,0" or "3.0e+00".
std::optional<int64_t> parse_count(const std::string& text);
/// 1, true or yes, or else 0, false or no, in either case.
std::optional<bool> parse_yes_or_no(const std::string& text);

}  // namespace omf
