#include "converter/batch/batch.h"

#include <cstdio>
#include <filesystem>

#include "converter/batch/local_executor.h"
#include "converter/batch/slurm_executor.h"
#include "converter/batch/summaries.h"
#include "support/machine.h"

namespace omf {
namespace {

/// Shard N is also shard 0, so a CI system may count from either.
std::vector<Job> shard_of(const std::vector<Job>& jobs, const std::string& shard) {
  if (shard.empty()) return jobs;
  unsigned index = 0;
  unsigned count = 0;
  char rest = 0;
  const bool valid = shard.find_first_not_of("0123456789/") == std::string::npos &&
                     std::sscanf(shard.c_str(), "%9u/%9u%c", &index, &count, &rest) == 2 && count > 0 && index <= count;
  if (!valid) fail_as(ErrorKind::kUsage, "--shard ", shard, " is not valid; write 2/4 for the second of four");
  std::vector<Job> chosen;
  for (size_t job = (index + count - 1) % count; job < jobs.size(); job += count) chosen.push_back(jobs[job]);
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
      if (!jobs_[job].problem.empty()) record(job, {JobStatus::kFailed, jobs_[job].problem});
    }
    if (options_.executor == "local") {
      run_here({});
    } else {
      // What the cache holds need not wait in a queue.
      if (!options_.cache.empty()) run_here({"--lookup-only"});
      run_on_cluster();
    }
    return {std::move(results_), signals_.stop_request()};
  }

 private:
  void check_options() const {
    check_choice("--executor", options_.executor, {"local", "slurm"});
    if (options_.executor != "slurm" && !options_.sbatch_flags.empty())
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
    baseline_.judge(result);
    host_.notice(cat("[", ++finished_, "/", jobs_.size(), "] ", result.name, ": ", name_of(result.status),
                     result.cached ? ", from the cache" : ""));
    for (const std::string& warning : result.warnings) host_.notice(cat(result.name, ": ", warning));
    results_[job] = std::move(result);
  }

  /// The jobs that have no result yet, and where theirs go.
  std::pair<std::vector<Job>, ResultSink> remaining(const std::vector<std::string>& flags) {
    std::vector<Job> jobs;
    std::vector<size_t> places;
    for (size_t job = 0; job < jobs_.size(); ++job) {
      if (results_[job].status != JobStatus::kNotRun) continue;
      places.push_back(job);
      std::vector<std::string>& command = jobs.emplace_back(jobs_[job]).command;
      if (!options_.cache.empty()) command.push_back("--cache=" + options_.cache);
      command.insert(command.end(), flags.begin(), flags.end());
    }
    return {jobs, [this, places](size_t index, JobResult result) { record(places[index], std::move(result)); }};
  }

  void run_here(const std::vector<std::string>& flags) {
    const int cores = host_.workers.threads;
    if (options_.executor == "local" && options_.jobs > cores)
      host_.notice(cat("only ", cores, " core(s) may be used, so no more jobs run at once"));
    const int processes = options_.jobs > 0 ? std::min(options_.jobs, cores) : cores;
    const auto [jobs, sink] = remaining(flags);
    run_locally(jobs, {processes, cores, available_memory(), options_.timeout}, signals_, sink);
  }

  void run_on_cluster() {
    const auto [jobs, sink] = remaining({});
    if (jobs.empty()) return;
    run_on_slurm(
        jobs,
        {options_.output_dir, options_.sbatch_flags, options_.jobs, options_.timeout, options_.retries, host_.notice},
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
