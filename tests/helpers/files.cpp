#include "helpers/files.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "format/error.h"
#include "format/file.h"

namespace omf::test {

namespace fs = std::filesystem;

std::string source_path(const std::string& relative) { return OMFORGE_SOURCE_DIR "/" + relative; }

std::string content_of(const std::string& path) { return std::string(read_file(path).view()); }

TempFolder::TempFolder() : path_(fs::temp_directory_path() / "omforge-test-XXXXXX") {
  require(::mkdtemp(path_.data()) != nullptr, "cannot create ", path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempFolder::write(const std::string& name, std::string_view content) const {
  std::string path = *this / name;
  fs::create_directories(fs::path(path).parent_path());
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

std::vector<std::string> TempFolder::list() const {
  std::vector<std::string> names;
  for (const auto& item : fs::directory_iterator(path_)) names.push_back(item.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace omf::test
