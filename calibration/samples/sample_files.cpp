#include "calibration/samples/sample_files.h"

#include <algorithm>
#include <set>

#include "calibration/samples/text_rows.h"
#include "format/error.h"
#include "format/limits.h"
#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const fs::path& file) { return lowercase(file.extension().string()); }

/// The parts of a line that could be a path: the whole of it, each field, and what stands before each space.
std::vector<std::string> possible_paths(std::string line) {
  std::ranges::replace(line, '\\', '/');
  std::vector<std::string> paths;
  for (const char separator : kFieldSeparators)
    std::ranges::move(split_fields(line, separator), std::back_inserter(paths));
  for (size_t space = line.find(' '); space != std::string::npos; space = line.find(' ', space + 1))
    paths.push_back(line.substr(0, space));
  std::ranges::move(split_fields(line, ' '), std::back_inserter(paths));
  return paths;
}

/// A relative path starts at the list's folder or, as in Darknet's lists, at the current one.
std::optional<fs::path> find_listed_file(const std::vector<std::string>& paths, const fs::path& list_folder) {
  for (const std::string& path : paths) {
    for (const fs::path& file : {list_folder / path, fs::path(path)}) {
      std::error_code unreadable;
      if (fs::is_regular_file(file, unreadable)) return fs::absolute(file).lexically_normal();
    }
  }
  return std::nullopt;
}

/// The absolute paths of the files in a list, each once. Lines that name no file, such as a header, are passed over.
std::vector<std::string> listed_files(const std::string& list) {
  std::vector<std::string> files;
  std::set<fs::path> seen;
  std::vector<std::string> missing;
  size_t line_number = 0;
  for (const std::string& line : read_trimmed_lines(list)) {
    ++line_number;
    if (line.empty() || line.starts_with('#')) continue;
    const std::vector<std::string> paths = possible_paths(line);
    if (const auto file = find_listed_file(paths, fs::path(list).parent_path())) {
      if (seen.insert(*file).second) files.push_back(*file);
    } else if (std::ranges::any_of(paths, [](const std::string& path) { return sample_kind(path).has_value(); })) {
      missing.push_back(cat("line ", line_number, ": ", printable_name(line)));
    }
  }
  if (!missing.empty())
    fail(list, " names ", missing.size(),
         " file(s) that do not exist; a path starts at the list's folder:", as_lines(missing));
  return files;
}

fs::path common_folder(const std::vector<std::string>& files) {
  fs::path folder = files.empty() ? "" : fs::path(files.front()).parent_path();
  for (const std::string& file : files) {
    while (*fs::path(file).lexically_relative(folder).begin() == "..") folder = folder.parent_path();
  }
  return folder;
}

}  // namespace

std::string SampleFiles::describe_passed_over() const {
  std::vector<std::string> counts;
  counts.reserve(passed_over.size());
  for (const auto& [extension, count] : passed_over)
    counts.push_back(cat(count, " ", extension.empty() ? "without an extension" : printable_name(extension)));
  return join(counts);
}

bool SampleFiles::passes_over_pictures() const {
  static const std::set<std::string> unread{".arw",  ".avif", ".cr2", ".dcm", ".dng", ".exr", ".gif", ".heic",
                                            ".heif", ".jp2",  ".jxl", ".nef", ".pbm", ".psd", ".tga"};
  return std::ranges::any_of(passed_over, [](const auto& entry) { return unread.contains(entry.first); });
}

std::optional<SampleFile::Kind> sample_kind(const fs::path& file) {
  static const std::set<std::string> pictures{".bmp", ".jfif", ".jpe", ".jpeg", ".jpg",  ".pgm",
                                              ".png", ".pnm",  ".ppm", ".tif",  ".tiff", ".webp"};
  static const std::set<std::string> sounds{".aif", ".aiff", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".wav"};
  const std::string extension = extension_of(file);
  if (sounds.contains(extension)) return SampleFile::Kind::kSound;
  if (pictures.contains(extension)) return SampleFile::Kind::kPicture;
  if (extension == ".npy") return SampleFile::Kind::kNpy;
  if (extension == ".npz") return SampleFile::Kind::kNpz;
  if (extension == ".bin") return SampleFile::Kind::kRaw;
  return std::nullopt;
}

bool is_sample_list(const std::string& path) {
  static const std::set<std::string> lists{".csv", ".list", ".lst", ".tsv", ".txt"};
  // Samples are known by their extensions, so a file without one can only be a list.
  const std::string extension = extension_of(path);
  return (extension.empty() || lists.contains(extension)) && !fs::is_directory(path);
}

bool is_clutter(const fs::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "Thumbs.db" ||
         name == "desktop.ini";
}

std::vector<std::string> files_below(const std::string& folder) {
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator item(folder, fs::directory_options::follow_directory_symlink);
       item != end(item); ++item) {
    require(item.depth() <= limits::kNesting, item->path().string(),
            ": folders nest too deeply; is a link pointing back up?");
    if (is_clutter(item->path())) {
      item.disable_recursion_pending();
    } else if (!item->is_directory()) {
      files.push_back(item->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

SampleFiles find_sample_files(const std::string& path) {
  require(fs::exists(path), path, " does not exist; give a sample file, a folder of them, or a list");
  std::vector<std::string> paths{path};
  fs::path root = fs::path(path).parent_path();
  if (fs::is_directory(path)) {
    paths = files_below(path);
    root = path;
  } else if (is_sample_list(path)) {
    paths = listed_files(path);
    root = common_folder(paths);
  }

  // Arrays that were made from sound files often lie beside them.
  const bool has_other_than_sound = std::ranges::any_of(paths, [](const std::string& file) {
    return sample_kind(file).value_or(SampleFile::Kind::kSound) != SampleFile::Kind::kSound;
  });
  SampleFiles found;
  std::map<std::string, int> uses_of_stem;
  for (const std::string& file : paths) {
    const auto kind = sample_kind(file);
    if (!kind || (kind == SampleFile::Kind::kSound && has_other_than_sound)) {
      ++found.passed_over[extension_of(file)];
      continue;
    }
    const fs::path name = fs::path(file).lexically_relative(root);
    found.files.push_back({.path = file, .name = name, .stem = fs::path(name).replace_extension(), .kind = *kind});
    ++uses_of_stem[found.files.back().stem];
  }
  require(!found.files.empty(), path, " holds no samples",
          found.passed_over.empty() ? "" : ", only " + found.describe_passed_over(),
          "; give .jpg, .png, .bmp, .webp, .tif, .ppm, .wav, .flac, .ogg, .mp3, .npy, .npz or .bin files");
  for (SampleFile& file : found.files) {
    if (uses_of_stem[file.stem] > 1) file.stem = file.name;
  }
  return found;
}

}  // namespace omf
