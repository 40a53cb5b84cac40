#include "runtime-lite/power.h"

#include <sched.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace omf {
namespace {

constexpr int kMaskBits = 64;
/// Enough to bridge the gap between two operations, so that workers sleep only between runs.
constexpr std::chrono::microseconds kShortSpin(100);

int64_t number_in_core_file(int core, const char* name) {
  const std::string path = cat("/sys/devices/system/cpu/cpu", core, "/", name);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  int64_t number = 0;
  return file != nullptr && std::fscanf(file.get(), "%" SCNd64, &number) == 1 ? number : 0;
}

/// The allowed cores, told apart into the weakest kind and all others.
struct Clusters {
  Clusters(const std::vector<int64_t>& capacities, uint64_t mask) {
    const auto is_allowed = [&](size_t core) { return capacities[core] > 0 && (mask == 0 || (mask >> core & 1) != 0); };
    int64_t weakest = INT64_MAX;
    for (size_t core = 0; core < capacities.size(); ++core) {
      if (is_allowed(core)) weakest = std::min(weakest, capacities[core]);
    }
    for (size_t core = 0; core < capacities.size(); ++core) {
      if (is_allowed(core)) (capacities[core] == weakest ? little : big) |= uint64_t{1} << core;
    }
  }

  uint64_t little = 0, big = 0;
};

}  // namespace

std::vector<int64_t> core_capacities() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::vector<int64_t> capacities(kMaskBits);
  for (int core = 0; core < kMaskBits; ++core) {
    if (!CPU_ISSET(core, &allowed)) continue;
    // Arm kernels state the first. Where a sandbox hides both, all cores count as alike.
    capacities[core] = number_in_core_file(core, "cpu_capacity");
    if (capacities[core] <= 0)
      capacities[core] = std::max<int64_t>(number_in_core_file(core, "cpufreq/cpuinfo_max_freq"), 1);
  }
  return capacities;
}

PowerPlan plan_power(PowerMode mode, const PowerPlan& as_created, const std::vector<int64_t>& capacities) {
  if (mode == PowerMode::kAsCreated) return as_created;
  const int all = as_created.threads;
  const int half = (all + 1) / 2;
  PowerPlan plan{1, 0, {}, Performance::kLow};
  if (mode == PowerMode::kFastest) plan = {all, 0, ThreadPool::kLongSpin, Performance::kExtreme};
  if (mode == PowerMode::kBalanced) plan = {half, 0, kShortSpin, Performance::kHigh};
  if (mode == PowerMode::kSaving) plan = {half, 0, {}, Performance::kMedium};

  // Threads get equal shares of the work, so one slow core would hold all the others up.
  const Clusters clusters(capacities, as_created.core_mask);
  const bool favours_speed = mode == PowerMode::kFastest || mode == PowerMode::kBalanced;
  const bool has_two_kinds = clusters.big != 0;
  plan.core_mask = !has_two_kinds ? as_created.core_mask : favours_speed ? clusters.big : clusters.little;
  if (plan.core_mask != 0) plan.threads = std::min(plan.threads, __builtin_popcountll(plan.core_mask));
  return plan;
}

}  // namespace omf
