#include "converter/batch/local_executor.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <list>

#include "format/error.h"
#include "support/machine.h"

namespace omf {
namespace {

/// A guess from the size of the weights. It cannot know the activations, which is why a killed job gets a second try.
int64_t likely_memory(const std::string& model) {
  constexpr int64_t kBase = 200'000'000;
  constexpr int64_t kCopiesOfWeights = 10;
  int64_t weights = 0;
  for (const char* suffix : {"", ".data", "_data"}) {
    std::error_code absent;
    const auto size = static_cast<int64_t>(std::filesystem::file_size(model + suffix, absent));
    if (!absent) weights += size;
  }
  return kBase + kCopiesOfWeights * weights;
}

std::string how_it_ended(const Process::Ending& ending) {
  if (ending.signal != 0) return cat("it was ended by a signal (", ::strsignal(ending.signal), ")");
  return cat("it exited with status ", ending.status);
}

class LocalExecutor {
 public:
  LocalExecutor(const std::vector<Job>& jobs, const LocalLimits& limits, const ResultSink& sink)
      : jobs_(jobs), limits_(limits), sink_(sink) {
    for (size_t job = 0; job < jobs.size(); ++job)
      waiting_.push_back({.job = job, .memory = likely_memory(jobs[job].model)});
  }

  void run(Signals& signals) {
    while (!(waiting_.empty() && running_.empty()) && signals.stop_request() == 0) {
      start_what_fits();
      if (!running_.empty()) signals.sleep(std::chrono::milliseconds(200));
      // Ctrl-C reaches the jobs too, and that is no crash.
      if (signals.stop_request() == 0) running_.remove_if([&](Running& job) { return collect(job); });
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// A job in the queue.
  struct QueuedJob {
    size_t job;
    int64_t memory;
    bool alone = false;
  };

  struct Running {
    Running(QueuedJob given, std::vector<std::string> command)
        : queued(given), process(std::move(command), Process::Role::kJob) {}

    QueuedJob queued;
    int64_t kills_before = out_of_memory_kills();
    Clock::time_point start = Clock::now();
    Process process;
  };

  /// How many jobs could be at work if the next one started: those that are, and those that fit beside them.
  int room() const {
    int64_t memory = 0;
    int count = 0;
    bool exclusive = false;
    const auto fits = [&](const QueuedJob& queued) {
      memory += queued.memory;
      exclusive |= queued.alone;
      return count == 0 || (count < limits_.processes && memory <= limits_.memory && !exclusive);
    };
    for (const Running& job : running_) count += fits(job.queued) ? 1 : 0;
    for (const QueuedJob& next : waiting_) {
      if (!fits(next)) break;
      ++count;
    }
    return count;
  }

  void start_what_fits() {
    const int count = room();
    while (std::ssize(running_) < count && !waiting_.empty()) {
      const Job& job = jobs_[waiting_.front().job];
      std::vector<std::string> command = job.command;
      const int threads = waiting_.front().alone ? 1 : std::max(1, limits_.cores / count);
      if (!job.sets_threads) command.push_back(cat("--threads=", threads));
      try {
        running_.emplace_back(waiting_.front(), std::move(command));
      } catch (const Error& error) {
        if (!running_.empty()) return;  // There may be room when one of them ends.
        sink_(waiting_.front().job, JobResult::failed(error.what()));
      }
      waiting_.pop_front();
    }
  }

  /// Passes on the job's result if it has one, and tells whether it is over.
  bool collect(Running& job) {
    const auto ending = job.process.poll();
    if (!ending) {
      const bool late = limits_.timeout > 0 && Clock::now() - job.start > std::chrono::seconds(limits_.timeout);
      if (late) sink_(job.queued.job, JobResult::timed_out(limits_.timeout));
      return late;
    }
    const bool starved = ending->signal == SIGKILL && out_of_memory_kills() > job.kills_before;
    if (starved && !job.queued.alone) {
      waiting_.push_back({.job = job.queued.job, .memory = job.queued.memory, .alone = true});
      return true;
    }
    const std::string how = starved ? "it ran out of memory, even alone" : how_it_ended(*ending);
    sink_(job.queued.job, JobResult::from_json(ending->out).value_or(JobResult::crashed(how, ending->err)));
    return true;
  }

  const std::vector<Job>& jobs_;
  const LocalLimits& limits_;
  const ResultSink& sink_;
  std::deque<QueuedJob> waiting_;
  std::list<Running> running_;
};

}  // namespace

void run_locally(const std::vector<Job>& jobs, const LocalLimits& limits, Signals& signals, const ResultSink& sink) {
  LocalExecutor(jobs, limits, sink).run(signals);
}

}  // namespace omf
