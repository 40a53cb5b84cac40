#include "converter/batch/local_executor.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "support/machine.h"

namespace omf::test {
namespace {

std::vector<JobResult> run_scripts(const Words& scripts, const LocalLimits& limits) {
  std::vector<Job> jobs;
  for (const std::string& script : scripts) jobs.push_back({.command = {"sh", "-c", script}});
  std::vector<JobResult> results(jobs.size());
  Signals signals;
  run_locally(jobs, limits, signals, [&](size_t job, JobResult result) { results[job] = std::move(result); });
  return results;
}

TEST_CASE("A crash is one job's result", "[batch]") {
  const auto results =
      run_scripts({"echo last words >&2; kill -TERM $$", "echo '" + JobResult{JobStatus::kPassed}.to_json() + "'"}, {});
  CHECK(results[0].status == JobStatus::kCrashed);
  CHECK_CONTAINS(results[0].message, "(Terminated); its last line was: last words");
  CHECK(results[1].status == JobStatus::kPassed);
}

TEST_CASE("Jobs run side by side only as far as cores and memory allow", "[batch]") {
  const TempFolder folder;
  // Each waits until the other has started, for as long as the time-out lets it.
  const auto meet = [&](const char* mine, const char* other) {
    return cat("cd '", folder.path(), "'; touch ", mine, "; until [ -e ", other,
               " ]; do sleep 0.01; done; echo $0 >&2");
  };
  const auto [limits, together] = GENERATE(table<LocalLimits, bool>({{LocalLimits{2, 8, INT64_MAX, 60}, true},
                                                                     {LocalLimits{1, 8, INT64_MAX, 1}, false},
                                                                     {LocalLimits{2, 8, 300'000'000, 1}, false}}));
  const auto results = run_scripts({meet("a", "b"), meet("b", "a")}, limits);
  CHECK((results[0].status != JobStatus::kTimedOut) == together);
  CHECK_CONTAINS(results[1].message, together ? "--threads=4" : "--threads=8");
}

TEST_CASE("The tightest cgroup limit counts, in either version", "[batch]") {
  const TempFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  CHECK(available_memory(root.path()) == 8000 * 1024);
  if (GENERATE(1, 2) == 1) {
    root.write("proc/self/cgroup", "4:memory:/pod/job\n3:cpu,cpuacct:/pod/job\n");
    root.write("sys/fs/cgroup/cpu/pod/cpu.cfs_quota_us", "50000\n");
    root.write("sys/fs/cgroup/cpu/pod/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/memory/pod/job/memory.limit_in_bytes", "9223372036854771712\n");
    root.write("sys/fs/cgroup/memory/pod/memory.limit_in_bytes", "5000\n");
    root.write("sys/fs/cgroup/memory/pod/memory.usage_in_bytes", "3000\n");
    root.write("sys/fs/cgroup/memory/pod/memory.stat", "rss 2000\ntotal_inactive_file 1000\n");
  } else {
    root.write("proc/self/cgroup", "0::/pod/job\n");
    root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    root.write("sys/fs/cgroup/pod/job/memory.max", "max\n");
    root.write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
    root.write("sys/fs/cgroup/pod/memory.max", "5000\n");
    root.write("sys/fs/cgroup/pod/memory.current", "3000\n");
    root.write("sys/fs/cgroup/pod/memory.stat", "anon 2000\ninactive_file 1000\n");
  }
  CHECK(available_cores(root.path()) == 1);
  CHECK(available_memory(root.path()) == 3000);
}

TEST_CASE("A cgroup's throttle counts as a limit, and only its own kills count", "[batch]") {
  const TempFolder root;
  root.write("proc/vmstat", "pgfault 1\noom_kill 70\n");
  CHECK(out_of_memory_kills(root.path()) == 70);
  root.write("proc/self/cgroup", "0::/pod\n");
  root.write("sys/fs/cgroup/pod/memory.events", "oom 3\noom_kill 2\n");
  root.write("sys/fs/cgroup/pod/memory.max", "9000\n");
  root.write("sys/fs/cgroup/pod/memory.high", "4000\n");
  CHECK(out_of_memory_kills(root.path()) == 2);
  CHECK(available_memory(root.path()) == 4000);
}

}  // namespace
}  // namespace omf::test
