#pragma once

#include "cli/flag.h"
#include "converter/batch/batch.h"

namespace omf {

constexpr const char* kJobCommand = "batch-job";

/// The jobs of a jobs file or a folder, each with the command line that does it. Settles the output folder, and throws
/// if two jobs share a name or a file to write.
std::vector<Job> list_jobs(const std::string& source, Settings typed, BatchOptions& options);

}  // namespace omf
