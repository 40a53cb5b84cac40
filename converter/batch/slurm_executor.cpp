#include "converter/batch/slurm_executor.h"

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <set>

#include "converter/batch/slurm_client.h"
#include "format/error.h"
#include "format/keys.h"
#include "support/text.h"

namespace omf {
namespace {

using PollClock = std::chrono::steady_clock;

constexpr size_t kTasksPerArray = 1000;  // Slurm's default MaxArraySize is 1001.
// Results are looked for often. The queue is asked more and more rarely, so as not to load the controller.
constexpr auto kResultInterval = std::chrono::milliseconds(500);
constexpr auto kFirstQueueInterval = std::chrono::milliseconds(2'000);
constexpr auto kLongestQueueInterval = std::chrono::milliseconds(60'000);
constexpr auto kLongestOutage = std::chrono::minutes(10);
/// An NFS client may believe for up to a minute that a file is still missing.
constexpr auto kLongestResultDelay = std::chrono::seconds(90);
constexpr std::string_view kStatusOfTimeout = "124\n";  // That of timeout(1).

std::string unique_run_name() {
  std::array<uint8_t, 6> random;
  crypto::fill_random(random.data(), random.size());
  return "omforge-" + to_hex(crypto::view(random));
}

/// Another try under the same limit would end the same way.
std::optional<JobResult> result_of_exceeded_limit(const SlurmTask& task) {
  if (task.state == "TIMEOUT")
    return JobResult{.status = JobStatus::kTimedOut, .message = "Slurm ended it at its time limit; raise --time"};
  if (task.state == "OUT_OF_MEMORY")
    return JobResult{.status = JobStatus::kCrashed, .message = "Slurm ended it at its memory limit; raise --mem"};
  return std::nullopt;
}

/// A job waits, is submitted, and then either has a result or waits again.
class SlurmRun {
 public:
  SlurmRun(const std::vector<Job>& jobs, const SlurmRequest& request, Signals& signals, const ResultSink& sink)
      : jobs_(jobs), request_(request), signals_(signals), sink_(sink), waiting_(jobs.size()), attempts_(jobs.size()) {
    std::iota(waiting_.begin(), waiting_.end(), 0);
    std::filesystem::create_directories(folder_);
  }

  void run() {
    try {
      work_until_done();
    } catch (const std::exception&) {
      clean_up();
      throw;
    }
    clean_up();
  }

 private:
  struct Submitted {
    size_t job = 0;
    std::string id;
    std::optional<PollClock::time_point> seen_ended;
  };

  void work_until_done() {
    std::chrono::milliseconds queue_interval = kFirstQueueInterval;
    PollClock::time_point next_look_at_queue = PollClock::now() + queue_interval;
    submit_what_slurm_takes();
    while (!(waiting_.empty() && submitted_.empty()) && signals_.stop_request() == 0) {
      const PollClock::time_point next_look = PollClock::now() + kResultInterval;
      while (PollClock::now() < next_look && signals_.stop_request() == 0) signals_.sleep(kResultInterval);
      const bool had_tasks = !submitted_.empty();
      gather_results();
      if (signals_.stop_request() != 0) return;
      const bool wave_just_ended = had_tasks && submitted_.empty();
      if (PollClock::now() >= next_look_at_queue) {
        queue_interval = std::min(queue_interval + queue_interval / 2, kLongestQueueInterval);
        next_look_at_queue = PollClock::now() + queue_interval;
        if (const auto tasks = ask_queue()) settle_ended_tasks(*tasks);
        submit_what_slurm_takes();
      } else if (wave_just_ended) {
        submit_what_slurm_takes();
      }
    }
  }

  /// Each try has files of its own, so that what an earlier one left is not taken for its result.
  std::string file_stem(size_t job) const { return cat(job, "-", attempts_[job]); }

  std::string task_file(size_t job, const char* kind) const {
    const std::filesystem::path path = folder_ / cat(file_stem(job), ".", kind);
    return std::filesystem::exists(path) ? std::string(read_file(path).view()) : "";
  }

  /// For the first `count` jobs that wait.
  std::string script(size_t count) const {
    // Slurm sets the first only if --cpus-per-task was given.
    constexpr std::string_view kThreads = R"( --threads="${SLURM_CPUS_PER_TASK:-${SLURM_CPUS_ON_NODE:-1}}")";
    std::string text = cat("#!/bin/sh\ncase ", has_arrays_ ? "$SLURM_ARRAY_TASK_ID" : "0", " in\n");
    for (size_t task = 0; task < count; ++task) {
      const Job& job = jobs_[waiting_[task]];
      text += cat(task, ") files=", shell_command({folder_ / file_stem(waiting_[task])}), "; set -- ",
                  shell_command(job.command), job.sets_threads ? "" : kThreads, " ;;\n");
    }
    return cat(text, "esac\nexec 2>\"$files.log\"\ncd ", shell_command({std::filesystem::current_path()}),
               " || exit\ntimeout --foreground ", request_.timeout, R"( "$@" >"$files.result"
status=$?
echo $status >"$files.status"
exit $status
)");
  }

  bool submit(size_t count) {
    const std::string path = folder_ / "array.sh";
    write_file(path, script(count));
    const SlurmClient::Array array{.tasks = count, .most_at_once = request_.most_at_once};
    const std::optional<std::string> id = slurm_.submit(path, has_arrays_ ? std::optional(array) : std::nullopt);
    if (!id) return false;
    for (size_t task = 0; task < count; ++task) {
      submitted_.push_back({.job = waiting_.front(), .id = has_arrays_ ? cat(*id, "_", task) : *id});
      waiting_.pop_front();
    }
    has_submitted_ = true;
    request_.notice(cat("submitted ", count, " task(s) as Slurm job ", *id, ", named ", name_));
    return true;
  }

  /// Sites limit the size of an array, and how many tasks a user may have queued. They do not say by how much.
  void submit_what_slurm_takes() {
    while (!waiting_.empty() && has_room_under_limit() && signals_.stop_request() == 0) {
      const size_t count = std::min(array_size_, waiting_.size());
      if (submit(count)) continue;
      const std::string complaint = slurm_.complaint();
      if (has_tasks_in_queue()) return;  // There may be room once they are done.
      require(count > 1 || has_arrays_, "Slurm did not take the jobs: ", complaint);
      has_arrays_ = count > 1;
      array_size_ = std::max<size_t>(count / 2, 1);
    }
  }

  /// Slurm's own throttle holds for one array, so under --jobs there is only one at a time.
  bool has_room_under_limit() const {
    return request_.most_at_once == 0 || std::ssize(submitted_) < (has_arrays_ ? 1 : request_.most_at_once);
  }

  bool has_tasks_in_queue() {
    if (!has_submitted_) return false;
    const auto tasks = ask_queue();
    return !tasks || std::ranges::any_of(*tasks, [](const auto& entry) { return !entry.second.has_ended(); });
  }

  std::optional<std::map<std::string, SlurmTask>> ask_queue() {
    auto tasks = slurm_.tasks();
    if (tasks) last_answer_ = PollClock::now();
    require(PollClock::now() - last_answer_ < kLongestOutage, "Slurm has stopped answering: ", slurm_.complaint());
    return tasks;
  }

  /// Changing a folder makes an NFS client forget what it believed of it.
  std::set<std::string> fresh_listing() const {
    const std::filesystem::path probe = folder_ / "probe";
    std::ofstream{probe}.close();
    std::filesystem::remove(probe);
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) names.insert(entry.path().filename());
    return names;
  }

  void gather_results() {
    const std::set<std::string> present = fresh_listing();
    std::erase_if(submitted_, [&](const Submitted& task) {
      if (!present.contains(file_stem(task.job) + ".status")) return false;
      auto result = JobResult::from_json(task_file(task.job, "result"));
      if (!result && task_file(task.job, "status") == kStatusOfTimeout) result = JobResult::timed_out(request_.timeout);
      if (result) sink_(task.job, *result);
      return result.has_value();
    });
  }

  /// Deals with the tasks that have ended without a result.
  void settle_ended_tasks(const std::map<std::string, SlurmTask>& tasks) {
    // A task that ended just now may have left one since the last look.
    gather_results();
    const size_t waiting_before = waiting_.size();
    std::vector<Submitted> unsettled;
    for (Submitted& submitted : submitted_) {
      const auto listed = tasks.find(submitted.id);
      // Slurm forgets a task some minutes after its end.
      const SlurmTask task = listed == tasks.end() ? SlurmTask{.state = "COMPLETED"} : listed->second;
      if (!task.has_ended()) explain_delay(task);
      if (!task.has_ended() || result_may_still_come(submitted, task)) {
        unsettled.push_back(submitted);
      } else {
        retry_or_give_up(submitted.job, task);
      }
    }
    submitted_ = std::move(unsettled);
    const size_t retried = waiting_.size() - waiting_before;
    if (retried > 0) request_.notice(cat(retried, " task(s) left no result, and are submitted again"));
  }

  bool result_may_still_come(Submitted& submitted, const SlurmTask& task) const {
    if (!task.ended_by_itself() || !task_file(submitted.job, "status").empty()) return false;
    if (!submitted.seen_ended) submitted.seen_ended = PollClock::now();
    return PollClock::now() - *submitted.seen_ended < kLongestResultDelay;
  }

  void retry_or_give_up(size_t job, const SlurmTask& task) {
    if (const auto result = result_of_exceeded_limit(task)) return sink_(job, *result);
    if (attempts_[job] < request_.retries) {
      ++attempts_[job];
      waiting_.push_back(job);
      return;
    }
    const std::string how =
        cat("its Slurm task ended ", attempts_[job] + 1, " time(s) without a result, last as ", task.state);
    sink_(job, JobResult::crashed(how, task_file(job, "log")));
  }

  /// Slurm accepts some requests that it can never serve, and only says why they are pending.
  void explain_delay(const SlurmTask& task) {
    if (task.state == "PENDING" && known_reasons_.insert(task.reason).second)
      request_.notice("Slurm is holding tasks back: " + task.reason);
  }

  void clean_up() {
    if (!submitted_.empty()) {
      request_.notice(slurm_.cancel_all()
                          ? "cancelled the Slurm job array"
                          : "cannot cancel the Slurm job array; run: " + shell_command(slurm_.cancel_command()));
    }
    std::error_code still_in_use;
    std::filesystem::remove_all(folder_, still_in_use);
  }

  const std::vector<Job>& jobs_;
  const SlurmRequest& request_;
  Signals& signals_;
  const ResultSink& sink_;
  std::string name_ = unique_run_name();
  std::filesystem::path folder_ = std::filesystem::absolute(request_.shared_folder) / ("." + name_);
  SlurmClient slurm_{name_, request_.sbatch_flags};

  std::deque<size_t> waiting_;
  std::vector<Submitted> submitted_;
  std::vector<int> attempts_;  ///< Per job, those that came to nothing.

  // What has been learnt of the cluster.
  size_t array_size_ = kTasksPerArray;
  bool has_arrays_ = true, has_submitted_ = false;
  PollClock::time_point last_answer_ = PollClock::now();
  std::set<std::string> known_reasons_{"None", "Priority", "Resources", "JobArrayTaskLimit"};
};

}  // namespace

void run_on_slurm(const std::vector<Job>& jobs, const SlurmRequest& request, Signals& signals, const ResultSink& sink) {
  SlurmRun(jobs, request, signals, sink).run();
}

}  // namespace omf
