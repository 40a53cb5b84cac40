#include "calibration/labels/read_labels.h"

#include <algorithm>
#include <filesystem>

#include "calibration/labels/readers.h"
#include "calibration/samples/sample_files.h"
#include "calibration/samples/text_rows.h"
#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

Labels labels_of_folder(const std::string& folder, const SampleSet& samples, const Task& task) {
  switch (task.kind()) {
    case TaskKind::kClassify:
    case TaskKind::kDecide:
      return read_class_folders(folder, samples, task);
    case TaskKind::kDetect:
      return read_yolo_folder(folder, samples, task);
    case TaskKind::kSegment:
      return read_mask_folder(folder, samples);
    case TaskKind::kKeypoints:
    case TaskKind::kEmbed:
    case TaskKind::kRegress:
    case TaskKind::kText:
      break;
  }
  fail(folder, " is a folder, but these labels come in a list");
}

Labels labels_of_file(const std::string& path, const SampleSet& samples, const Task& task) {
  if (lowercase(path).ends_with(".json")) {
    require(task.kind() == TaskKind::kDetect, path,
            " is taken for COCO's boxes, which only a detector has; give a list");
    return read_coco_file(path, samples, task);
  }
  const LabelTable table(path, samples);
  switch (task.kind()) {
    case TaskKind::kClassify:
    case TaskKind::kDecide:
      return read_class_list(table, samples, task);
    case TaskKind::kDetect:
      return read_box_list(table, samples, task);
    case TaskKind::kKeypoints:
      return read_point_list(table, samples, task);
    case TaskKind::kEmbed:
      return read_pair_list(table, samples);
    case TaskKind::kRegress:
      return read_number_list(table, samples, task);
    case TaskKind::kText:
      return read_transcript_list(table, samples, task);
    case TaskKind::kSegment:
      break;
  }
  fail(path, " is a file, but these labels are a folder of mask pictures");
}

}  // namespace

std::vector<std::string> read_class_names(const std::string& path) {
  std::vector<std::string> names = read_trimmed_lines(path);
  for (std::string& name : names) name = trimmed(name);
  std::erase(names, "");
  require(!names.empty(), path, " holds no class names; write one per line");
  return names;
}

void require_all_labelled(const Labels& labels, const std::string& path, const SampleSet& samples,
                          std::string_view advice) {
  const auto is_missing = [](const Label& label) { return std::holds_alternative<std::monostate>(label); };
  const auto missing = std::ranges::find_if(labels, is_missing);
  if (missing == labels.end()) return;
  const auto more = std::ranges::count_if(labels, is_missing) - 1;
  fail(path, " has no label for '", printable_name(samples.name(missing - labels.begin())), "'",
       more > 0 ? cat(" and ", more, " more") : "", "; ", advice);
}

SampleSet with_labels_from(const std::string& path, const SampleSet& samples, const Task& task) {
  if (samples.empty()) return samples;
  // The task may have been guessed, and the form of the labels follows from it.
  return samples.with_labels(with_context(cat("labels for --task=", name_of(task.kind())), [&] {
    require(task.kind() != TaskKind::kDecide || task.class_count() == 2, "they need an output of one score");
    return std::filesystem::is_directory(path) ? labels_of_folder(path, samples, task)
                                               : labels_of_file(path, samples, task);
  }));
}

std::vector<std::string> label_files(const std::string& path) {
  if (!std::filesystem::is_directory(path)) return {path};
  std::vector<std::string> files = files_below(path);
  std::erase_if(files, [](const std::string& file) {
    return !file.ends_with(".txt") && sample_kind(file) != SampleFile::Kind::kPicture;
  });
  return files;
}

bool lists_pairs(const std::string& path) {
  constexpr size_t kLinesLookedAt = 20;  // Enough to get past a title and a header.
  if (!std::filesystem::is_regular_file(path)) return false;
  std::vector<std::string> lines = read_trimmed_lines(path);
  lines.resize(std::min(lines.size(), kLinesLookedAt));
  for (const std::string& line : lines) {
    for (const char separator : cat(kFieldSeparators, " ")) {
      // A list of classes may give a sample twice, by its path and by its file name.
      std::set<std::filesystem::path> files;
      for (const std::string& field : split_fields(line, separator)) {
        if (sample_kind(field)) files.insert(field);
      }
      const auto is_short_form = [&](const std::filesystem::path& file) {
        return file.has_parent_path() && files.contains(file.filename());
      };
      if (files.size() == 2 && std::ranges::none_of(files, is_short_form)) return true;
    }
  }
  return false;
}

}  // namespace omf
