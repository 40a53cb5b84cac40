#pragma once

#include "converter/batch/baseline.h"
#include "converter/host.h"

namespace omf {

enum class Executor : uint8_t { kLocal, kSlurm };

/// Every `count`th job, from the `index`th. Shard N is also shard 0, so a CI system may count from either.
struct Shard {
  size_t index = 0, count = 1;
};

/// The flags of `omforge batch` that are not about one conversion; see docs/batch.md.
struct BatchOptions {
  std::string output_dir;
  std::string cache;  ///< Empty for none.
  int jobs = 0;       ///< The most at once, or 0 for one per core.
  int timeout = 0;    ///< Seconds for each job, or 0.
  int retries = 2;    ///< A node that fails can cost a task once or twice. One that is lost more often kills itself.
  Executor executor = Executor::kLocal;
  Shard shard;
  std::vector<std::string> sbatch_flags, summaries, baselines;
  Tolerances tolerances;
};

struct BatchOutcome {
  std::vector<JobResult> results;  ///< Of the shard's jobs in their order, then of those that only the baseline has.
  int stop_signal = 0;             ///< The signal that cut the batch short, if one did.
};

/// Runs the jobs and compares them with the baseline. Whatever happens to one, the others go on. A job's command must
/// take `--threads`, `--cache`, `--lookup-only`, `--must-sign` and `--must-encrypt`.
BatchOutcome run_batch(const std::vector<Job>& jobs, const BatchOptions& options, const Host& host);

}  // namespace omf
