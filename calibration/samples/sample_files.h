#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace omf {

/// A file that holds one sample, or a stack of them.
struct SampleFile {
  enum class Kind : uint8_t { kPicture, kNpy, kNpz, kRaw, kSound };

  std::string path;
  std::string name;  ///< The path below the folder that holds all the samples.
  std::string stem;  ///< The name without its extension, unless another file would then have the same.
  Kind kind = Kind::kPicture;
};

struct SampleFiles {
  std::vector<SampleFile> files;
  std::map<std::string, int> passed_over;  ///< How many other files there are, by extension.

  /// Sound files count only where there are no other samples, so all the files are sound or none is.
  bool are_sound() const { return files.front().kind == SampleFile::Kind::kSound; }
  /// "3 .gif, 1 .txt"
  std::string describe_passed_over() const;
  /// Whether some of those are pictures, in a format that is not read.
  bool passes_over_pictures() const;
};

/// The file itself, those that it lists, or those in a folder and its subfolders in the order of their names. Throws if
/// there are none.
SampleFiles find_sample_files(const std::string& path);

/// By its extension. Nothing for a file that holds no samples.
std::optional<SampleFile::Kind> sample_kind(const std::filesystem::path& file);
/// Whether the path is that of a text file, which is taken for a list of samples.
bool is_sample_list(const std::string& path);

/// Hidden files and folders, and what Windows, macOS and Synology leave beside them.
bool is_clutter(const std::filesystem::path& path);
/// All files in a folder and its subfolders, apart from clutter, in the order of their paths.
std::vector<std::string> files_below(const std::string& folder);

}  // namespace omf
