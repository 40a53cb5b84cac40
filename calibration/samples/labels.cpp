#include "calibration/samples/labels.h"

#include <charconv>
#include <filesystem>
#include <set>

#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;
using Fields = std::vector<std::string>;

std::string without_blanks(std::string text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (size_t at = 0; (at = text.find(kNoBreakSpace, at)) != std::string::npos;)
    text.replace(at, kNoBreakSpace.size(), " ");
  text.erase(0, text.find_first_not_of(" \t\x1A"));
  return text.erase(text.find_last_not_of(" \t\x1A") + 1);
}

/// With blank lines kept, so that positions are line numbers.
std::vector<std::string> lines_of(const std::string& path) {
  const std::string text = read_text_file(path);
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    lines.push_back(without_blanks(text.substr(start, end - start)));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return lines;
}

/// Splits at commas, semicolons, bars and tabs outside quotes; failing those, at the last space.
Fields fields_of(const std::string& line) {
  Fields fields(1);
  bool quoted = false;
  for (const char letter : line) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (!quoted && std::string_view(",;|\t").find(letter) != std::string_view::npos) {
      fields.emplace_back();
    } else {
      fields.back() += letter;
    }
  }
  for (std::string& field : fields) field = without_blanks(field);
  std::erase(fields, "");
  const size_t space = fields.size() == 1 ? fields[0].rfind(' ') : std::string::npos;
  return space == std::string::npos ? fields
                                    : Fields{without_blanks(fields[0].substr(0, space)), fields[0].substr(space + 1)};
}

/// A whole number, also as spreadsheets write it: "3.0".
std::optional<int64_t> as_number(const std::string& text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const std::string_view rest(end);
  const bool whole = rest.empty() || (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos);
  return error == std::errc() && whole && value >= 0 ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> as_class(const std::string& text, const std::vector<std::string>& class_names) {
  const auto named = std::ranges::find(class_names, text);
  return named != class_names.end() ? std::optional(named - class_names.begin()) : as_number(text);
}

std::vector<int64_t> labels_from_folders(const std::string& path, const SampleSet& samples,
                                         std::vector<std::string> class_names) {
  std::set<std::string> folders;
  for (const auto& item : fs::directory_iterator(path)) {
    const std::string name = item.path().filename().string();
    if (item.is_directory() && !name.starts_with('.') && name != "__MACOSX") folders.insert(name);
  }
  if (class_names.empty() &&
      !std::ranges::all_of(folders, [](const std::string& name) { return as_number(name).has_value(); })) {
    class_names.assign(folders.begin(), folders.end());
  }
  std::vector<int64_t> labels;
  for (size_t index = 0; index < samples.size(); ++index) {
    const fs::path name = samples.name(index);
    require(name.has_parent_path(), "sample '", name.string(),
            "' is not in a class subfolder; move it, or give --labels a list");
    const std::string folder = name.begin()->string();
    const auto label = as_class(folder, class_names);
    if (!label) fail("subfolder '", folder, "' is not among the class names", suggestion(folder, class_names));
    labels.push_back(*label);
  }
  return labels;
}

/// Finds the sample that a list means by its path, its file name or its stem, whichever is unambiguous.
class SampleIndex {
 public:
  explicit SampleIndex(const SampleSet& samples) {
    for (size_t index = 0; index < samples.size(); ++index) {
      const fs::path name = samples.name(index);
      for (const fs::path& key :
           {name, name.filename(), fs::path(samples.stem(index)), fs::path(samples.stem(index)).filename()}) {
        samples_[key.string()].insert(index);
      }
    }
  }

  std::optional<size_t> find(std::string name) const {
    std::ranges::replace(name, '\\', '/');
    while (!samples_.contains(name) && name.find('/') != std::string::npos) name.erase(0, name.find('/') + 1);
    if (!samples_.contains(name)) return std::nullopt;
    require(samples_.at(name).size() == 1, "'", name,
            "' could be any of several samples; give its subfolder and extension too");
    return *samples_.at(name).begin();
  }

 private:
  std::map<std::string, std::set<size_t>> samples_;
};

/// Lines that name no sample, such as a header, a title or the rest of a larger data set, are passed over.
std::vector<int64_t> labels_from_list(const std::string& path, const SampleSet& samples,
                                      const std::vector<std::string>& class_names) {
  const SampleIndex index(samples);
  std::vector<int64_t> labels(samples.size(), -1);
  std::vector<int64_t> unnamed;
  size_t line_number = 0;
  for (const std::string& line : lines_of(path)) {
    with_context(cat(path, ", line ", ++line_number), [&] {
      if (const auto alone = as_class(line, class_names)) return unnamed.push_back(*alone);
      Fields fields = line.starts_with('#') ? Fields{} : fields_of(line);
      // A bare number is more likely a class than the stem of a file, so it is tried last.
      std::stable_partition(fields.begin(), fields.end(), [](const std::string& field) { return !as_number(field); });
      const auto file =
          std::ranges::find_if(fields, [&](const std::string& field) { return index.find(field).has_value(); });
      if (file == fields.end() || (file != fields.begin() && as_number(*file) && !as_class(fields[0], class_names)))
        return;
      int64_t& label = labels[*index.find(*file)];
      fields.erase(file);
      std::set<int64_t> classes;
      for (const std::string& field : fields) {
        if (const auto found = as_class(field, class_names)) classes.insert(*found);
      }
      require(classes.size() == 1,
              "expected a file name and one class (a number, or a name from --class-names), found: ", line);
      require(label < 0 || label == *classes.begin(), "this sample already has another label");
      label = *classes.begin();
    });
  }
  if (unnamed.size() == samples.size() && std::ranges::count(labels, -1) == std::ssize(labels)) return unnamed;
  const auto missing = std::ranges::find(labels, -1);
  if (missing != labels.end())
    fail(path, " has no label for '", samples.name(missing - labels.begin()), "'; write lines like \"cat.jpg 3\"");
  return labels;
}

}  // namespace

std::vector<int64_t> read_labels(const std::string& path, const SampleSet& samples,
                                 const std::vector<std::string>& class_names) {
  return fs::is_directory(path) ? labels_from_folders(path, samples, class_names)
                                : labels_from_list(path, samples, class_names);
}

}  // namespace omf
