#pragma once

#include "converter/batch/job.h"
#include "support/process.h"

namespace omf {

struct SlurmRequest {
  std::string shared_folder;              ///< Gets a subfolder for scripts and results, while they are needed.
  std::vector<std::string> sbatch_flags;  ///< Passed on as they are.
  int most_at_once = 0;                   ///< Or 0 for as many as the cluster gives.
  int timeout = 0;                        ///< Seconds for each job, or 0.
  int retries = 0;                        ///< How often a task that left no result is submitted again.
  std::function<void(const std::string&)> notice;
};

/// Runs the jobs as a Slurm job array and waits for them. On a stop request or an error it cancels the array.
void run_on_slurm(const std::vector<Job>& jobs, const SlurmRequest& request, Signals& signals, const ResultSink& sink);

}  // namespace omf
