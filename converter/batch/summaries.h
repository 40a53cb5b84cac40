#pragma once

#include "converter/batch/job.h"

namespace omf {

/// The table for a terminal, then why jobs did not pass.
std::string summarize(const std::vector<JobResult>& results);

/// Throws unless every path ends in .json, .md or .xml and can be written.
void check_summary_paths(const std::vector<std::string>& paths);
void write_summaries(const std::vector<JobResult>& results, const std::vector<std::string>& paths);

}  // namespace omf
