#pragma once

#include <cstdint>
#include <string>

#include "format/file.h"

namespace omf {

/// A file in a store that says "the model on trial is in use", and is locked for as long as that is true. The system
/// drops the lock of a process that dies, so a marker that nobody holds is the trace of a failure. Nothing has to be
/// written at the moment of a crash.
///
/// Hold the folder's lock to make one, and for the functions below.
class TrialMarker {
 public:
  explicit TrialMarker(const std::string& folder);
  TrialMarker(const TrialMarker&) = delete;
  TrialMarker& operator=(const TrialMarker&) = delete;
  /// Removes the file, unless it is to be left.
  ~TrialMarker();

  void leave_as_failure() { path_.clear(); }

  static uint64_t count_failures(const std::string& folder);
  static void remove_all(const std::string& folder);

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace omf
