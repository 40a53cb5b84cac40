#include "converter/batch/slurm_executor.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <numeric>
#include <set>

#include "format/error.h"
#include "format/keys.h"
#include "support/text.h"

namespace omf {
namespace {

constexpr size_t kTasksPerArray = 1000;  // Slurm's default MaxArraySize is 1001.
// Polls start often, for short jobs, and slow down so as not to load the controller.
constexpr auto kFirstPollInterval = std::chrono::milliseconds(500);
constexpr auto kLongestPollInterval = std::chrono::milliseconds(15'000);
constexpr auto kLongestOutage = std::chrono::minutes(10);
constexpr std::string_view kStatusOfTimeout = "124\n";  // That of timeout(1).
constexpr std::string_view kTaskLine = "task ";         // Marks our lines among whatever else squeue prints.

std::string unique_run_name() {
  std::array<uint8_t, 6> random;
  crypto::fill_random(random.data(), random.size());
  return "omforge-" + to_hex(crypto::view(random));
}

/// Everything is found by the run's name, so cancelling needs no job id, and cannot hit anyone else's work.
class SlurmRun {
 public:
  SlurmRun(const std::vector<Job>& jobs, const SlurmRequest& request, Signals& signals, const ResultSink& sink)
      : jobs_(jobs), request_(request), signals_(signals), sink_(sink), missing_(jobs.size()) {
    std::iota(missing_.begin(), missing_.end(), 0);
    std::filesystem::create_directories(folder_);
  }

  void run() {
    try {
      for (int attempt = 0; attempt <= request_.retries; ++attempt) {
        if (missing_.empty() || signals_.stop_request() != 0) break;
        if (attempt > 0) request_.notice(cat(missing_.size(), " task(s) left no result, and are submitted again"));
        for (size_t first = 0; first < missing_.size(); first += kTasksPerArray) submit(first);
        wait();
      }
    } catch (const std::exception&) {
      clean_up();
      throw;
    }
    if (signals_.stop_request() == 0) {
      for (const size_t job : missing_) {
        const std::string how = cat("its Slurm task ended ", request_.retries + 1, " time(s) without a result");
        sink_(job, JobResult::crashed(how, task_file(job, "log")));
      }
    }
    clean_up();
  }

 private:
  static Process::Ending call(std::vector<std::string> command) {
    return Process(std::move(command), Process::Role::kHelper).wait();
  }

  static std::string complaint(const Process::Ending& ending) {
    return ending.err.substr(0, ending.err.find_last_not_of('\n') + 1);
  }

  std::vector<std::string> about_this_run(std::vector<std::string> command) const {
    command.push_back("--name=" + name_);
    if (!cluster_.empty()) command.push_back("--clusters=" + cluster_);
    return command;
  }

  std::string task_file(size_t job, const char* kind) const {
    const std::filesystem::path path = folder_ / cat(job, ".", kind);
    return std::filesystem::exists(path) ? std::string(read_file(path).view()) : "";
  }

  std::string script(size_t first, size_t count) const {
    std::string text = "#!/bin/sh\ncase $SLURM_ARRAY_TASK_ID in\n";
    for (size_t task = 0; task < count; ++task) {
      const size_t job = missing_[first + task];
      text += cat(task, ") files=", shell_command({folder_ / cat(job)}), "; set -- ", shell_command(jobs_[job].command),
                  jobs_[job].sets_threads ? "" : R"( --threads="${SLURM_CPUS_PER_TASK:-1}")", " ;;\n");
    }
    return cat(text, "esac\nexec 2>\"$files.log\"\ncd ", shell_command({std::filesystem::current_path()}),
               " || exit\ntimeout --foreground ", request_.timeout, R"( "$@" >"$files.result"
status=$?
echo $status >"$files.status"
exit $status
)");
  }

  void submit(size_t first) {
    const size_t count = std::min(kTasksPerArray, missing_.size() - first);
    const std::string path = folder_ / "array.sh";
    write_file(path, script(first, count));
    std::vector<std::string> command{"sbatch", "--output=/dev/null", "--no-requeue"};
    command.insert(command.end(), request_.sbatch_flags.begin(), request_.sbatch_flags.end());
    const std::string throttle = request_.most_at_once > 0 ? cat("%", request_.most_at_once) : "";
    command.insert(command.end(), {"--parsable", "--job-name=" + name_, cat("--array=0-", count - 1, throttle), path});
    const Process::Ending ending = call(command);
    require(ending.succeeded(), "Slurm did not take the jobs: ", complaint(ending));
    queued_ = true;
    const std::string id = ending.out.substr(0, ending.out.find('\n'));  // "123", or "123;cluster".
    if (id.find(';') != std::string::npos) cluster_ = id.substr(id.find(';') + 1);
    request_.notice(cat("submitted ", count, " task(s) as Slurm job ", id, ", named ", name_));
  }

  /// Passes on the results that have appeared in the shared folder.
  void gather() {
    std::erase_if(missing_, [&](size_t job) {
      const std::string status = task_file(job, "status");
      if (status.empty()) return false;
      auto result = JobResult::from_json(task_file(job, "result"));
      if (!result && status == kStatusOfTimeout) result = JobResult::timed_out(request_.timeout);
      if (result) sink_(job, *result);
      return result.has_value();
    });
  }

  void wait() {
    using Clock = std::chrono::steady_clock;
    Clock::time_point last_answer = Clock::now();
    std::chrono::milliseconds pause = kFirstPollInterval;
    while (queued_) {
      const Clock::time_point next_poll = Clock::now() + pause;
      pause = std::min(pause + pause / 8, kLongestPollInterval);
      while (Clock::now() < next_poll && signals_.stop_request() == 0) signals_.sleep(std::chrono::milliseconds(100));
      if (signals_.stop_request() != 0) return gather();
      const Process::Ending queue =
          call(about_this_run({"squeue", "--all", "--noheader", cat("--format=", kTaskLine, "%r")}));
      if (queue.succeeded()) last_answer = Clock::now();
      require(Clock::now() - last_answer < kLongestOutage, "Slurm has stopped answering: ", complaint(queue));
      queued_ = !queue.succeeded() || queue.out.find(kTaskLine) != std::string::npos;
      explain_delays(queue.out);
      gather();
    }
  }

  /// Slurm accepts some requests that it can never serve, and only says why they are pending.
  void explain_delays(const std::string& queue) {
    for (const std::string& line : split_lines(queue)) {
      if (!line.starts_with(kTaskLine)) continue;
      const std::string reason = line.substr(kTaskLine.size());
      if (known_reasons_.insert(reason).second) request_.notice("Slurm is holding tasks back: " + reason);
    }
  }

  void clean_up() {
    if (queued_) {
      const std::vector<std::string> cancel = about_this_run({"scancel"});
      request_.notice(call(cancel).succeeded() ? "cancelled the Slurm job array"
                                               : "cannot cancel the Slurm job array; run: " + shell_command(cancel));
    }
    std::error_code still_in_use;
    std::filesystem::remove_all(folder_, still_in_use);
  }

  const std::vector<Job>& jobs_;
  const SlurmRequest& request_;
  Signals& signals_;
  const ResultSink& sink_;
  std::string name_ = unique_run_name(), cluster_;
  std::filesystem::path folder_ = std::filesystem::absolute(request_.shared_folder) / ("." + name_);
  std::vector<size_t> missing_;
  std::set<std::string> known_reasons_{"None", "Priority", "Resources", "JobArrayTaskLimit"};
  bool queued_ = false;
};

}  // namespace

void run_on_slurm(const std::vector<Job>& jobs, const SlurmRequest& request, Signals& signals, const ResultSink& sink) {
  SlurmRun(jobs, request, signals, sink).run();
}

}  // namespace omf
