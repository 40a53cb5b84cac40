#pragma once

#include "converter/batch/job.h"
#include "support/process.h"

namespace omf {

struct LocalLimits {
  int processes = 1, cores = 1;
  int64_t memory = INT64_MAX;  ///< Bytes. A job runs alone if it seems to need more.
  int timeout = 0;             ///< Seconds for each job, or 0.
};

/// Runs each job as a process of this machine. On a stop request it kills those at work, and returns.
void run_locally(const std::vector<Job>& jobs, const LocalLimits& limits, Signals& signals, const ResultSink& sink);

}  // namespace omf
