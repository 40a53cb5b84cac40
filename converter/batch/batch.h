#pragma once

#include "converter/batch/baseline.h"
#include "converter/options.h"

namespace omf {

/// The flags of `omforge batch` that are not about one conversion; see docs/batch.md.
struct BatchOptions {
  std::string output_dir;
  std::string cache;  ///< Empty for none.
  int jobs = 0, timeout = 0, retries = 2;
  std::string executor = "local", shard;
  std::vector<std::string> sbatch_flags, summaries, baselines;
  Tolerances tolerances;
};

struct BatchOutcome {
  std::vector<JobResult> results;  ///< Of the shard's jobs, in their order.
  int stop_signal = 0;             ///< The signal that cut the batch short, if one did.
};

/// Runs the jobs and judges them against the baseline. Whatever happens to one, the others go on. A job's command must
/// take `--threads`, `--cache` and `--lookup-only`.
BatchOutcome run_batch(const std::vector<Job>& jobs, const BatchOptions& options, const Host& host);

}  // namespace omf
