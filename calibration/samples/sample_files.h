#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace omf {

/// A file that holds one sample, or a stack of them.
struct SampleFile {
  enum class Kind : uint8_t { kPicture, kNpy, kNpz, kRaw };

  std::string path;
  std::string name;  ///< The path below the folder.
  std::string stem;  ///< The name without its extension, unless another file would then have the same.
  Kind kind = Kind::kPicture;
};

/// The file itself, or those in a folder and its subfolders in the order of their names. Throws if there are none.
std::vector<SampleFile> find_sample_files(const std::string& path);

/// Hidden files and folders, and what macOS and Synology leave beside them.
bool is_clutter(const std::filesystem::path& path);

}  // namespace omf
