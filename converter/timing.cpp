#include "converter/timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace omf {

Timing Timing::of(std::vector<double> times) {
  std::ranges::sort(times);
  const auto count = static_cast<double>(times.size());
  const auto percentile = [&](double share) { return times[static_cast<size_t>(std::ceil(share * count)) - 1]; };
  double mean = 0;
  for (const double time : times) mean += time / count;
  double variance = 0;
  for (const double time : times) variance += (time - mean) * (time - mean) / count;
  return {.mean = mean, .deviation = std::sqrt(variance), .p50 = percentile(0.5), .p95 = percentile(0.95)};
}

double now_ms() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace omf
