#include "converter/batch/batch.h"

#include <filesystem>

#include "converter/batch/local_executor.h"
#include "converter/batch/sealing.h"
#include "converter/batch/slurm_executor.h"
#include "converter/batch/summaries.h"
#include "format/error.h"
#include "support/machine.h"
#include "support/text.h"

namespace omf {
namespace {

std::vector<Job> shard_of(const std::vector<Job>& jobs, const Shard& shard) {
  std::vector<Job> chosen;
  const size_t first = (shard.index + shard.count - 1) % shard.count;
  for (size_t job = first; job < jobs.size(); job += shard.count) chosen.push_back(jobs[job]);
  return chosen;
}

class Batch {
 public:
  Batch(const std::vector<Job>& jobs, const BatchOptions& options, const Host& host)
      : options_(options),
        host_(host),
        jobs_(shard_of(jobs, options.shard)),
        baseline_(options.baselines, jobs, options.tolerances) {
    for (const Job& job : jobs_) results_.push_back({.name = job.name, .model = job.model});
  }

  BatchOutcome run() {
    check_options();
    for (size_t job = 0; job < jobs_.size(); ++job) {
      if (!jobs_[job].problem.empty()) record(job, JobResult::failed(jobs_[job].problem));
    }
    if (options_.executor == Executor::kLocal) {
      run_here({});
    } else {
      // What the cache holds need not wait in a queue.
      if (!options_.cache.empty()) run_here({"--lookup-only"});
      run_on_cluster();
    }
    results_.insert(results_.end(), baseline_.missing_jobs().begin(), baseline_.missing_jobs().end());
    return {.results = std::move(results_), .stop_signal = signals_.stop_request()};
  }

 private:
  void check_options() const {
    if (options_.executor != Executor::kSlurm && !options_.sbatch_flags.empty())
      fail_as(ErrorKind::kUsage, options_.sbatch_flags.front(), " is for Slurm; add --executor slurm");
    for (const std::string& folder : {options_.output_dir, options_.cache}) {
      std::error_code error;
      if (!folder.empty()) std::filesystem::create_directories(folder, error);
      require(!error, "cannot create the folder ", folder, ": ", error.message());
    }
    check_summary_paths(options_.summaries);
  }

  void record(size_t job, JobResult result) {
    if (result.status == JobStatus::kNotRun) return;
    result.name = jobs_[job].name;
    result.model = jobs_[job].model;
    check_sealed(result, jobs_[job].keys);
    baseline_.mark_regression(result);
    const std::string name = printable_name(result.name);
    host_.notice(cat("[", ++finished_, "/", jobs_.size(), "] ", name, ": ", name_of(result.status),
                     result.cached ? ", from the cache" : ""));
    for (const std::string& warning : result.warnings) host_.notice(cat(name, ": ", warning));
    results_[job] = std::move(result);
  }

  /// The jobs that have no result yet, with `flags` added to their commands, and where their results go.
  std::pair<std::vector<Job>, ResultSink> remaining(const std::vector<std::string>& flags) {
    std::vector<Job> jobs;
    std::vector<size_t> places;
    for (size_t job = 0; job < jobs_.size(); ++job) {
      if (results_[job].status != JobStatus::kNotRun) continue;
      places.push_back(job);
      std::vector<std::string>& command = jobs.emplace_back(jobs_[job]).command;
      if (!options_.cache.empty()) command.push_back("--cache=" + options_.cache);
      if (jobs_[job].keys.sign) command.emplace_back("--must-sign");
      if (jobs_[job].keys.encrypt) command.emplace_back("--must-encrypt");
      command.insert(command.end(), flags.begin(), flags.end());
    }
    return {jobs, [this, places](size_t index, JobResult result) { record(places[index], std::move(result)); }};
  }

  void run_here(const std::vector<std::string>& flags) {
    const int cores = host_.workers.threads;
    if (options_.executor == Executor::kLocal && options_.jobs > cores)
      host_.notice(cat("only ", cores, " core(s) may be used, so no more jobs run at once"));
    const int processes = options_.jobs > 0 ? std::min(options_.jobs, cores) : cores;
    const auto [jobs, sink] = remaining(flags);
    run_locally(jobs,
                {.processes = processes, .cores = cores, .memory = available_memory(), .timeout = options_.timeout},
                signals_, sink);
  }

  void run_on_cluster() {
    const auto [jobs, sink] = remaining({});
    if (jobs.empty()) return;
    run_on_slurm(jobs,
                 {.shared_folder = options_.output_dir,
                  .sbatch_flags = options_.sbatch_flags,
                  .most_at_once = options_.jobs,
                  .timeout = options_.timeout,
                  .retries = options_.retries,
                  .notice = host_.notice},
                 signals_, sink);
  }

  const BatchOptions& options_;
  const Host& host_;
  std::vector<Job> jobs_;
  Baseline baseline_;
  std::vector<JobResult> results_;
  size_t finished_ = 0;
  Signals signals_;
};

}  // namespace

BatchOutcome run_batch(const std::vector<Job>& jobs, const BatchOptions& options, const Host& host) {
  return Batch(jobs, options, host).run();
}

}  // namespace omf
