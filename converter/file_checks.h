#pragma once

#include "converter/options.h"
#include "support/file_guard.h"

/// Checks on files that are made before a job starts. A path may stand for many files, and none may be written over.
namespace omf {

/// A source model and its external weights.
void guard_model(FileGuard& guard, const std::string& path, const std::string& role = "the model");
void guard_samples(FileGuard& guard, const std::string& path, const std::string& role);
void guard_labels(FileGuard& guard, const std::string& path);
/// Also throws unless each path names a form of report, and can be written.
void guard_reports(FileGuard& guard, const std::vector<std::string>& paths);

}  // namespace omf
