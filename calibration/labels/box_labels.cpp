#include <algorithm>
#include <array>
#include <filesystem>

#include "calibration/labels/readers.h"
#include "calibration/samples/text_rows.h"
#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

/// Labels count the objects' classes from 0, whether or not the model has a background among its own.
int64_t parse_object_class(const std::string& word, const Task& task) {
  const bool is_name = std::ranges::count(task.class_names(), word) > 0;
  const auto number = parse_count(word);
  return number && !is_name ? object_class(*number, task) : parse_class(word, task);
}

/// x1, y1, x2, y2 and perhaps the class: from the columns with those titles, or else as they follow the file name.
std::vector<std::string> box_fields(const LabelRow& row, const LabelTable& table) {
  if (table.titles().empty() || row.fields_after().empty()) return row.fields_after();
  std::vector<std::optional<size_t>> columns{
      table.find_column({"x1", "xmin", "left"}), table.find_column({"y1", "ymin", "top"}),
      table.find_column({"x2", "xmax", "right"}), table.find_column({"y2", "ymax", "bottom"})};
  require(std::ranges::count(columns, std::optional<size_t>()) == 0,
          "the header must name the corners of a box: x1, y1, x2 and y2, or xmin, ymin, xmax and ymax");
  if (!table.label_columns().empty()) columns.emplace_back(table.label_columns().front());
  std::vector<std::string> fields;
  fields.reserve(columns.size());
  for (const auto& column : columns) fields.push_back(*column < row.fields.size() ? row.fields[*column] : "");
  return fields;
}

LabelledBox parse_yolo_line(const std::string& line, const Task& task) {
  const std::vector<std::string> words = split_fields(line, ' ');
  require(words.size() == 5,
          "expected a class, the middle x and y, the width and the height, found: ", printable_name(line));
  std::array<double, 4> numbers{};
  for (size_t index = 0; index < numbers.size(); ++index) {
    // Tools let a box reach a little beyond its picture.
    constexpr double kMargin = 0.5;
    const auto number = parse_real(words[index + 1]);
    require(number && *number >= -kMargin && *number <= 1 + kMargin, "'", printable_name(words[index + 1]),
            "' is no fraction of the picture; YOLO labels run from 0 to 1");
    numbers[index] = *number;
  }
  const auto number = parse_count(words[0]);
  const auto [x, y, width, height] = numbers;
  return {.box = {.left = x - width / 2, .top = y - height / 2, .right = x + width / 2, .bottom = y + height / 2},
          .class_index = number ? object_class(*number, task) : parse_class(words[0], task)};
}

}  // namespace

int64_t object_class(int64_t number, const Task& task) {
  const int64_t object_classes = task.class_count() - (task.blank() ? 1 : 0);
  require(task.class_count() == 0 || number < object_classes, "label ", number, " is beyond the model's ",
          object_classes, " classes of objects; labels count from 0");
  return task.blank() && number >= *task.blank() ? number + 1 : number;
}

Labels read_box_list(const LabelTable& table, const SampleSet& samples, const Task& task) {
  Labels labels(samples.size());
  std::optional<bool> has_classes;
  table.for_each_row([&](const LabelRow& row) {
    if (!std::holds_alternative<BoxLabels>(labels[row.sample])) labels[row.sample] = BoxLabels{};
    const std::vector<std::string> fields = box_fields(row, table);
    if (fields.empty()) return;  // A picture without objects.
    require(fields.size() >= 4,
            "expected a file name, x1, y1, x2, y2 and perhaps a class, found: ", printable_name(row.line));
    const Box box{.left = row.number(fields[0]),
                  .top = row.number(fields[1]),
                  .right = row.number(fields[2]),
                  .bottom = row.number(fields[3])};
    require(box.right >= box.left && box.bottom >= box.top,
            "a box is its two corners, x1 y1 x2 y2, and not a corner and a size");
    const bool has_class = fields.size() > 4;
    require(has_classes.value_or(has_class) == has_class, "some boxes have a class and some have none");
    has_classes = has_class;
    const int64_t class_index = has_class ? parse_object_class(join({fields.begin() + 4, fields.end()}, " "), task) : 0;
    std::get<BoxLabels>(labels[row.sample]).objects.push_back({.box = box, .class_index = class_index});
  });
  require(has_classes.has_value(), table.path(),
          " has no box for any sample; write lines like \"cat.jpg 10 20 110 90\"");
  for (Label& label : labels) {
    if (auto* boxes = std::get_if<BoxLabels>(&label)) boxes->has_classes = *has_classes;
  }
  return labels;
}

Labels read_yolo_folder(const std::string& folder, const SampleSet& samples, const Task& task) {
  namespace fs = std::filesystem;
  Labels labels;
  bool has_a_box = false;
  for (size_t index = 0; index < samples.size(); ++index) {
    const fs::path name = samples.stem(index) + ".txt";
    const fs::path path = folder / (fs::exists(folder / name) ? name : name.filename());
    BoxLabels boxes{.are_fractions = true};
    // As in YOLO's own tools, a picture without a file has no objects.
    const std::vector<std::string> lines = fs::exists(path) ? read_trimmed_lines(path) : std::vector<std::string>();
    for (size_t line = 0; line < lines.size(); ++line) {
      if (lines[line].empty()) continue;
      with_context(cat(path.string(), ", line ", line + 1),
                   [&] { boxes.objects.push_back(parse_yolo_line(lines[line], task)); });
    }
    has_a_box |= !boxes.objects.empty();
    labels.emplace_back(std::move(boxes));
  }
  if (!has_a_box)
    fail(folder, " has no box for any sample; YOLO labels are text files named like the pictures, such as ",
         printable_name(samples.stem(0)), ".txt");
  return labels;
}

}  // namespace omf
