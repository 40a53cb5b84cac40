#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/bytes.h"

namespace omf::test {

/// A path in the source tree.
std::string source_path(const std::string& relative);
std::string content_of(const std::string& path);
inline Bytes bytes_of(std::string_view text) { return Bytes::copy_of(text.data(), text.size()); }

/// An empty folder that is removed with everything in it.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  /// Makes subfolders as needed, and gives the file's path.
  std::string write(const std::string& name, std::string_view content) const;
  /// The names at the top, sorted.
  std::vector<std::string> list() const;

 private:
  std::string path_;
};

}  // namespace omf::test
