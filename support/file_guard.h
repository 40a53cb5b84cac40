#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "format/error.h"

namespace omf {

/// Keeps a command from writing over a file that it reads, and from writing two things to one file. Tell it of every
/// file, in any order, before anything is written: it throws at the first clash.
///
/// Files are compared by what they are, so `..`, symbolic links and hard links do not get past it. Empty paths are
/// passed over, and so are devices and pipes such as /dev/stdout, where a write destroys nothing.
class FileGuard {
 public:
  FileGuard() = default;
  /// `kind` is that of the error which a clash throws.
  explicit FileGuard(ErrorKind kind) : kind_(kind) {}

  /// `role` names the file in the message: "the model", "the key of --sign-key".
  void reads(const std::string& path, const std::string& role);
  void writes(const std::string& path, const std::string& role, const std::string& remedy = "choose another name");

 private:
  /// The device and inode of a file that exists. Otherwise the path at which it would be created.
  using Identity = std::variant<std::pair<dev_t, ino_t>, std::filesystem::path>;

  struct Use {
    std::string path, role;
    std::optional<std::string> remedy;  ///< Set if it is written.
  };

  static std::optional<Identity> identify(const std::string& path);
  void add(const Use& use);

  ErrorKind kind_ = ErrorKind::kBadInput;
  std::map<Identity, Use> uses_;
};

/// Throws if a file could not be written there, so that a long job does not fail at its very end.
void check_writable(const std::string& path);

}  // namespace omf
