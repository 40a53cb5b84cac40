#include "calibration/samples/sample_files.h"

#include <algorithm>
#include <map>
#include <optional>

#include "format/error.h"
#include "format/limits.h"
#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;

std::optional<SampleFile::Kind> kind_by_extension(const fs::path& file) {
  using Kind = SampleFile::Kind;
  static const std::map<std::string, Kind> kinds{
      {".jpg", Kind::kPicture},  {".jpeg", Kind::kPicture}, {".jpe", Kind::kPicture},
      {".jfif", Kind::kPicture}, {".png", Kind::kPicture},  {".bmp", Kind::kPicture},
      {".npy", Kind::kNpy},      {".npz", Kind::kNpz},      {".bin", Kind::kRaw}};
  const auto found = kinds.find(lowercase(file.extension().string()));
  return found == kinds.end() ? std::nullopt : std::optional(found->second);
}

std::vector<fs::path> files_below(const fs::path& folder) {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator item(folder, fs::directory_options::follow_directory_symlink);
       item != end(item); ++item) {
    require(item.depth() < limits::kNesting, item->path().string(),
            ": folders nest too deeply; is a link pointing back up?");
    if (is_clutter(item->path())) {
      item.disable_recursion_pending();
    } else if (!item->is_directory()) {
      files.push_back(item->path());
    }
  }
  return files;
}

}  // namespace

bool is_clutter(const fs::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

std::vector<SampleFile> find_sample_files(const std::string& path) {
  require(fs::exists(path), path, " does not exist; give a sample file or a folder of them");
  const bool is_folder = fs::is_directory(path);
  std::vector<SampleFile> files;
  for (const fs::path& file : is_folder ? files_below(path) : std::vector<fs::path>{path}) {
    const auto kind = kind_by_extension(file);
    if (!kind) continue;
    const fs::path name = is_folder ? file.lexically_relative(path) : file.filename();
    files.push_back({.path = file, .name = name, .stem = fs::path(name).replace_extension(), .kind = *kind});
  }
  require(!files.empty(), path, " holds no samples; give .jpg, .png, .bmp, .npy, .npz or .bin files");
  std::ranges::sort(files, {}, &SampleFile::name);

  std::map<std::string, int> uses_of_stem;
  for (const SampleFile& file : files) ++uses_of_stem[file.stem];
  for (SampleFile& file : files) {
    if (uses_of_stem[file.stem] > 1) file.stem = file.name;
  }
  return files;
}

}  // namespace omf
