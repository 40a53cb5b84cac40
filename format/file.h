#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/bytes.h"

namespace omf {

/// Closes a file descriptor, unless it is negative.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

/// Maps a regular file read-only, or reads a pipe to its end.
Bytes read_file(const std::string& path);
/// Maps part of an open file, from any offset.
Bytes read_file_part(int descriptor, uint64_t offset, uint64_t size);

/// Keeps other holders of the same folder waiting while it lives. Creates the folder, though not its parents.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

/// Of the entries of a folder whose names start so. None if it cannot be read.
std::vector<std::string> paths_starting_with(const std::string& folder, std::string_view prefix);
/// Removes what killed writers of a StagedFile left in a folder. None may be at work there.
void remove_abandoned_files(const std::string& folder);

/// A complete file beside its final path, which it takes only on commit(). Otherwise it is removed. It keeps the
/// permissions of a file that it replaces, and for a symbolic link it replaces the link's target.
class StagedFile {
 public:
  StagedFile(const std::string& path, std::string_view content, unsigned mode = 0666);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  /// The bytes as the file system gives them back.
  Bytes read_back() const;
  /// Atomically takes the final path, replacing any file there.
  void commit();

 private:
  void open_with_name();
  void fill(std::string_view content);
  void give_name();
  void discard();

  std::string path_, temporary_path_;
  unsigned mode_;
  int descriptor_ = -1;
};

/// Replaces `path` atomically. Devices and pipes, such as /dev/stdout, are written in place.
void write_file(const std::string& path, std::string_view content);
/// Writes a file that must not exist yet.
void create_file(const std::string& path, std::string_view content, unsigned mode);

}  // namespace omf
