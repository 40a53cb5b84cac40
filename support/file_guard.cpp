#include "support/file_guard.h"

#include <sys/stat.h>
#include <unistd.h>

namespace omf {
namespace {

/// Where a file that does not exist yet would be created. A link to nothing leads to its target.
std::filesystem::path future_location(std::filesystem::path path) {
  namespace fs = std::filesystem;
  constexpr int kMostLinks = 40;  // As in Linux, which takes more for a loop.
  std::error_code error;
  path = fs::absolute(path, error);
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  const fs::path resolved = fs::weakly_canonical(path, error);
  return error ? path : resolved;
}

}  // namespace

void FileGuard::reads(const std::string& path, const std::string& role) { add({.path = path, .role = role}); }

void FileGuard::writes(const std::string& path, const std::string& role, const std::string& remedy) {
  add({.path = path, .role = role, .remedy = remedy});
}

std::optional<FileGuard::Identity> FileGuard::identify(const std::string& path) {
  if (path.empty()) return std::nullopt;
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return future_location(path);
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

void FileGuard::add(const Use& use) {
  const std::optional<Identity> identity = identify(use.path);
  if (!identity) return;
  const auto [entry, is_first_use] = uses_.emplace(*identity, use);
  const Use& earlier = entry->second;
  if (is_first_use || (!use.remedy && !earlier.remedy)) return;

  const Use& writer = use.remedy ? use : earlier;
  const Use& other = use.remedy ? earlier : use;
  const std::string alias = other.path == writer.path ? "" : cat(" (", other.path, ")");
  fail_as(kind_, writer.path, " would be both ", other.role, alias, " and ", writer.role, "; ", *writer.remedy);
}

void check_writable(const std::string& path) {
  namespace fs = std::filesystem;
  require(!fs::is_directory(path), path, " is a folder; name a file");
  const bool is_device_or_pipe = fs::exists(path) && !fs::is_regular_file(path);
  if (is_device_or_pipe) return;
  const fs::path folder = fs::absolute(path).parent_path();
  require(fs::is_directory(folder), "cannot write ", path, ": its folder does not exist");
  require(::access(folder.c_str(), W_OK) == 0, "cannot write ", path,
          ": its folder is read-only; choose another place");
}

}  // namespace omf
