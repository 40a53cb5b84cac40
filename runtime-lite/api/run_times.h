#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace omf::api {

/// The times of any number of runs, in a fixed amount of memory. A percentile is right to about 1%.
class RunTimes {
 public:
  void add(std::chrono::nanoseconds time) {
    const double microseconds = std::max(std::chrono::duration<double, std::micro>(time).count(), 1.0);
    const auto bucket = static_cast<size_t>(std::lround(std::log2(microseconds) * kBucketsPerOctave));
    ++buckets_[std::min(bucket, buckets_.size() - 1)];
    if (count_++ == 0) first_us_ = std::llround(microseconds);
  }

  uint64_t count() const { return count_; }
  uint64_t first_us() const { return first_us_; }

  /// By nearest rank. Zero before the first run.
  uint64_t percentile_us(double share) const {
    const auto rank = static_cast<uint64_t>(std::ceil(share * static_cast<double>(count_)));
    uint64_t seen = 0;
    for (size_t bucket = 0; count_ > 0 && bucket < buckets_.size(); ++bucket) {
      seen += buckets_[bucket];
      if (seen >= rank) return std::llround(std::exp2(static_cast<double>(bucket) / kBucketsPerOctave));
    }
    return 0;
  }

 private:
  static constexpr size_t kBucketsPerOctave = 32;
  static constexpr size_t kOctaves = 28;  // From a microsecond to four minutes.

  std::array<uint64_t, kBucketsPerOctave * kOctaves> buckets_{};
  uint64_t count_ = 0, first_us_ = 0;
};

}  // namespace omf::api
