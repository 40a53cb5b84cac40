#include "format/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "format/error.h"

namespace omf {
namespace {

[[noreturn]] void fail_with_errno(const char* action, const std::string& path) {
  fail("cannot ", action, " ", path, ": ", std::generic_category().message(errno));
}

Bytes read_descriptor(int descriptor, const std::string& path) {
  struct stat status {};
  if (descriptor < 0 || ::fstat(descriptor, &status) != 0) fail_with_errno("read", path);
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    const auto size = static_cast<size_t>(status.st_size);
    void* mapping = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping != MAP_FAILED) {
      return {{static_cast<const uint8_t*>(mapping), [=](const uint8_t*) { ::munmap(mapping, size); }}, size};
    }
  }
  std::string content;
  std::array<char, 4096> chunk;
  while (const ssize_t count = ::read(descriptor, chunk.data(), chunk.size())) {
    if (count < 0 && errno != EINTR) fail_with_errno("read", path);
    if (count > 0) content.append(chunk.data(), count);
  }
  return Bytes::copy_of(content.data(), content.size());
}

bool write_all(int descriptor, std::string_view content) {
  while (!content.empty()) {
    const ssize_t count = ::write(descriptor, content.data(), content.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) content.remove_prefix(count);
  }
  return true;
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

std::string temporary_name_beside(const std::string& path) {
  static std::atomic<unsigned> serial{0};
  std::array<char, 64> host{};  // Process ids repeat among the machines that share a folder.
  ::gethostname(host.data(), host.size() - 1);
  return cat(folder_of(path), ".omforge-", host.data(), "-", ::getpid(), "-", serial++, ".tmp");
}

bool is_special_file(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
}

/// The file that a symbolic link leads to. Any other path stays as it was written.
std::string behind_link(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0 || !S_ISLNK(status.st_mode)) return path;
  const std::unique_ptr<char, void (*)(void*)> target(::realpath(path.c_str(), nullptr), std::free);
  return target != nullptr ? target.get() : path;
}

/// Gives a file the permissions of the one that it is to replace. Not every file system has any.
void inherit_permissions(int descriptor, const std::string& replaced) {
  struct stat status {};
  if (::stat(replaced.c_str(), &status) == 0) ::fchmod(descriptor, status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

Bytes read_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return read_descriptor(file.get(), path);
}

Bytes read_file_part(int descriptor, uint64_t offset, uint64_t size) {
  struct stat status {};
  if (::fstat(descriptor, &status) != 0) fail_with_errno("read descriptor", cat(descriptor));
  const auto available = static_cast<uint64_t>(status.st_size);
  require(size > 0 && offset <= available && size <= available - offset, size, " bytes at offset ", offset,
          " are not within the file, which has ", available);
  const uint64_t lead = offset % ::sysconf(_SC_PAGESIZE);
  void* mapping = ::mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE, descriptor, static_cast<off_t>(offset - lead));
  if (mapping == MAP_FAILED && errno == ENOMEM) throw std::bad_alloc();
  if (mapping == MAP_FAILED) fail_with_errno("map descriptor", cat(descriptor));
  return {{static_cast<const uint8_t*>(mapping) + lead, [=](const uint8_t*) { ::munmap(mapping, lead + size); }},
          static_cast<size_t>(size)};
}

FolderLock::FolderLock(const std::string& folder) {
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) fail_with_errno("create", folder);
  descriptor_ = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0) fail_with_errno("open", folder);
  while (::flock(descriptor_, LOCK_EX) != 0) {
    if (errno == EINTR) continue;
    const Descriptor closing(descriptor_);
    fail_with_errno("lock", folder);
  }
}

FolderLock::~FolderLock() { ::close(descriptor_); }

std::vector<std::string> paths_starting_with(const std::string& folder, std::string_view prefix) {
  std::vector<std::string> paths;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  while (const dirent* entry = listing == nullptr ? nullptr : ::readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    if (name.substr(0, prefix.size()) == prefix) paths.push_back(cat(folder, "/", name));
  }
  return paths;
}

void remove_abandoned_files(const std::string& folder) {
  for (const std::string& path : paths_starting_with(folder, ".omforge-")) ::unlink(path.c_str());
}

StagedFile::StagedFile(const std::string& path, std::string_view content, unsigned mode)
    : path_(behind_link(path)), mode_(mode) {
  require(!is_special_file(path_), "cannot write ", path_, ": it is not a regular file");
#if defined(O_TMPFILE) && !defined(__OHOS__)
  // A file without a name leaves nothing behind, even when the process is killed. HarmonyOS forbids apps to link one.
  if (::access("/proc/self/fd", F_OK) == 0) {
    descriptor_ = ::open(folder_of(path_).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  }
#endif
  if (descriptor_ < 0) open_with_name();
  try {
    fill(content);
  } catch (const Error&) {
    discard();
    throw;
  }
}

void StagedFile::open_with_name() {
  const std::string name = temporary_name_beside(path_);
  const int named = ::open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode_);
  if (named < 0) fail_with_errno("write", path_);
  if (descriptor_ >= 0) ::close(descriptor_);
  descriptor_ = named;
  temporary_path_ = name;
}

void StagedFile::fill(std::string_view content) {
  inherit_permissions(descriptor_, path_);
  if (!write_all(descriptor_, content) || ::fsync(descriptor_) != 0) fail_with_errno("write", path_);
}

void StagedFile::give_name() {
  const std::string name = temporary_name_beside(path_);
  if (::linkat(AT_FDCWD, cat("/proc/self/fd/", descriptor_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
    temporary_path_ = name;
    return;
  }
  // A sandbox may allow a file without a name, and then forbid the link, with whatever error it likes.
  if (errno == ENOSPC || errno == EDQUOT) fail_with_errno("write", path_);
  const Bytes content = read_back();
  open_with_name();
  fill(content.view());
}

StagedFile::~StagedFile() { discard(); }

void StagedFile::discard() {
  ::close(descriptor_);
  if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

Bytes StagedFile::read_back() const {
  ::lseek(descriptor_, 0, SEEK_SET);
  return read_descriptor(descriptor_, path_);
}

void StagedFile::commit() {
  if (temporary_path_.empty()) give_name();
  if (::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_with_errno("write", path_);
  temporary_path_.clear();
  // Makes the rename outlast a power cut, where the file system can.
  const Descriptor folder(::open(folder_of(path_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  ::fsync(folder.get());
}

void write_file(const std::string& path, std::string_view content) {
  if (!is_special_file(path) && path.rfind("/dev/std", 0) != 0) return StagedFile(path, content).commit();
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (file.get() < 0 || !write_all(file.get(), content)) fail_with_errno("write", path);
}

void create_file(const std::string& path, std::string_view content, unsigned mode) {
  const Descriptor file(::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
  if (file.get() < 0 && errno == EEXIST) fail(path, " exists and is never overwritten; choose another folder");
  if (file.get() < 0) fail_with_errno("create", path);
  if (!write_all(file.get(), content) || ::fsync(file.get()) != 0) {
    const int cause = errno;
    ::unlink(path.c_str());
    errno = cause;
    fail_with_errno("write", path);
  }
}

}  // namespace omf
