#include "runtime-lite/updates/trial_marker.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "format/error.h"

namespace omf {
namespace {

constexpr const char* kMarkerPrefix = "trial-";

}  // namespace

TrialMarker::TrialMarker(const std::string& folder)
    : path_(cat(folder, "/", kMarkerPrefix, "XXXXXX")), file_(::mkostemp(path_.data(), O_CLOEXEC)) {
  if (file_.get() < 0) fail("cannot write to ", folder, ": ", std::strerror(errno));
  ::flock(file_.get(), LOCK_EX);
  ::fsync(file_.get());  // A model can also take the whole device down.
}

TrialMarker::~TrialMarker() {
  if (!path_.empty()) ::unlink(path_.c_str());
}

uint64_t TrialMarker::count_failures(const std::string& folder) {
  uint64_t failures = 0;
  for (const std::string& path : paths_starting_with(folder, kMarkerPrefix)) {
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    // A holder that ends well removes the file before it lets go of the lock.
    const bool is_abandoned = ::flock(file.get(), LOCK_EX | LOCK_NB) == 0 && ::access(path.c_str(), F_OK) == 0;
    if (is_abandoned) ++failures;
  }
  return failures;
}

void TrialMarker::remove_all(const std::string& folder) {
  for (const std::string& path : paths_starting_with(folder, kMarkerPrefix)) ::unlink(path.c_str());
}

}  // namespace omf
