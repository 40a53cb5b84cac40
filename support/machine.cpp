#include "support/machine.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <vector>

#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

/// The folders of this process's cgroup and of those above it, in either version. A container mounts only some of them.
std::vector<std::filesystem::path> cgroup_folders(const std::string& root, const std::string& controller) {
  std::vector<std::filesystem::path> folders;
  std::ifstream memberships(root + "/proc/self/cgroup");
  // Each line is "id:controllers:group". Version 2 has one hierarchy for all controllers, and names none.
  std::string id, controllers, group;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && std::ranges::count(split(controllers, ','), controller) == 0) continue;
    folders.emplace_back(cat(root, "/sys/fs/cgroup/", is_version_2 ? "" : controller));
    for (const auto& step : std::filesystem::path(group).relative_path()) folders.push_back(folders.back() / step);
  }
  return folders;
}

/// The number that follows `label` in a file, or that starts it. "max" is none.
std::optional<int64_t> number_in(const std::filesystem::path& path, std::string_view label = "") {
  std::ifstream file(path);
  std::string word;
  while (word != label && file >> word) continue;
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

int available_cores(const std::string& root) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  for (const std::filesystem::path& group : cgroup_folders(root, "cpu")) {
    int64_t quota = number_in(group / "cpu.cfs_quota_us").value_or(0);
    int64_t period = number_in(group / "cpu.cfs_period_us").value_or(0);
    std::ifstream(group / "cpu.max") >> quota >> period;
    if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t available_memory(const std::string& root) {
  constexpr int64_t kUnknown = INT64_MAX / 2048;  // In KiB: no limit, but without overflow.
  int64_t bytes = 1024 * number_in(root + "/proc/meminfo", "MemAvailable:").value_or(kUnknown);
  for (const std::filesystem::path& group : cgroup_folders(root, "memory")) {
    // Usage includes cached files, which the kernel drops before it kills.
    const auto respect = [&](const char* limit_file, const char* usage_file, const char* droppable) {
      const int64_t used =
          number_in(group / usage_file).value_or(0) - number_in(group / "memory.stat", droppable).value_or(0);
      if (const auto limit = number_in(group / limit_file))
        bytes = std::min(bytes, *limit - std::max<int64_t>(used, 0));
    };
    respect("memory.max", "memory.current", "inactive_file");
    respect("memory.high", "memory.current", "inactive_file");  // Above it the kernel does not kill, but all but halts.
    respect("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file");
  }
  return std::max<int64_t>(bytes, 0);
}

int64_t out_of_memory_kills(const std::string& root) {
  // The count of the innermost group leaves out the neighbours' kills, which the host's includes.
  std::optional<int64_t> kills = number_in(root + "/proc/vmstat", "oom_kill");
  for (const std::filesystem::path& group : cgroup_folders(root, "memory")) {
    for (const char* file : {"memory.events", "memory.oom_control"}) {
      if (const auto own = number_in(group / file, "oom_kill")) kills = own;
    }
  }
  return kills.value_or(0);
}

}  // namespace omf
