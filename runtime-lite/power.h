#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "runtime-lite/backend.h"

namespace omf {

enum class PowerMode : uint8_t { kAsCreated, kFastest, kBalanced, kSaving, kLongestBattery, kLast = kLongestBattery };

/// How a session uses the processors.
struct PowerPlan {
  int threads = 1;
  uint64_t core_mask = 0;  ///< Zero for any.
  std::chrono::microseconds spin_time = ThreadPool::kLongSpin;
  Performance performance = Performance::kDefault;
};

/// How strong each core is, in any unit. Zero for one that this process may not use.
std::vector<int64_t> core_capacities();

/// A mode never takes more threads, or other cores, than the session was created with.
PowerPlan plan_power(PowerMode mode, const PowerPlan& as_created, const std::vector<int64_t>& capacities);

}  // namespace omf
