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

class LocalExecutor {
 public:
  LocalExecutor(const std::vector<Job>& jobs, const LocalLimits& limits, const ResultSink& sink)
      : jobs_(jobs), limits_(limits), sink_(sink) {
    for (size_t job = 0; job < jobs.size(); ++job) waiting_.push_back({job, likely_memory(jobs[job].model)});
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

  struct Ticket {
    size_t job;
    int64_t memory;
    bool alone = false;
  };

  struct Running {
    Running(Ticket given, std::vector<std::string> command)
        : ticket(given), process(std::move(command), Process::Role::kJob) {}

    Ticket ticket;
    int64_t kills_before = out_of_memory_kills();
    Clock::time_point start = Clock::now();
    Process process;
  };

  /// How many jobs could be at work if the next one started: those that are, and those that fit beside them.
  int room() const {
    int64_t memory = 0;
    int count = 0;
    bool exclusive = false;
    const auto fits = [&](const Ticket& ticket) {
      memory += ticket.memory;
      exclusive |= ticket.alone;
      return count == 0 || (count < limits_.processes && memory <= limits_.memory && !exclusive);
    };
    for (const Running& job : running_) count += fits(job.ticket) ? 1 : 0;
    for (auto next = waiting_.begin(); next != waiting_.end() && fits(*next); ++next) ++count;
    return count;
  }

  void start_what_fits() {
    for (int count = room(); std::ssize(running_) < count && !waiting_.empty(); waiting_.pop_front()) {
      const Job& job = jobs_[waiting_.front().job];
      std::vector<std::string> command = job.command;
      const int threads = waiting_.front().alone ? 1 : std::max(1, limits_.cores / count);
      if (!job.sets_threads) command.push_back(cat("--threads=", threads));
      try {
        running_.emplace_back(waiting_.front(), std::move(command));
      } catch (const Error& error) {
        if (!running_.empty()) return;  // There may be room when one of them ends.
        sink_(waiting_.front().job, {JobStatus::kFailed, error.what()});
      }
    }
  }

  /// Whether it is over.
  bool collect(Running& job) {
    const auto ending = job.process.poll();
    if (!ending) {
      const bool late = limits_.timeout > 0 && Clock::now() - job.start > std::chrono::seconds(limits_.timeout);
      if (late) sink_(job.ticket.job, JobResult::timed_out(limits_.timeout));
      return late;
    }
    const bool starved = ending->signal == SIGKILL && out_of_memory_kills() > job.kills_before;
    if (starved && !job.ticket.alone) {
      waiting_.push_back({job.ticket.job, job.ticket.memory, true});
      return true;
    }
    const std::string how = starved               ? "it ran out of memory, even alone"
                            : ending->signal != 0 ? cat("it was ended by a signal (", ::strsignal(ending->signal), ")")
                                                  : cat("it exited with status ", ending->status);
    sink_(job.ticket.job, JobResult::from_json(ending->out).value_or(JobResult::crashed(how, ending->err)));
    return true;
  }

  const std::vector<Job>& jobs_;
  const LocalLimits& limits_;
  const ResultSink& sink_;
  std::deque<Ticket> waiting_;
  std::list<Running> running_;
};

}  // namespace

void run_locally(const std::vector<Job>& jobs, const LocalLimits& limits, Signals& signals, const ResultSink& sink) {
  LocalExecutor(jobs, limits, sink).run(signals);
}

}  // namespace omf
