#pragma once

#include <sched.h>

#include <cstdint>

#include "format/error.h"

namespace omf {

/// Holds this thread to the cores of a mask while it lives. A mask of zero changes nothing.
class ScopedAffinity {
 public:
  explicit ScopedAffinity(uint64_t mask) : active_(mask != 0) {
    if (!active_) return;
    cpu_set_t wanted;
    CPU_ZERO(&wanted);
    for (int core = 0; core < 64; ++core) {
      if ((mask >> core & 1) != 0) CPU_SET(core, &wanted);
    }
    if (sched_getaffinity(0, sizeof(saved_), &saved_) != 0 || sched_setaffinity(0, sizeof(wanted), &wanted) != 0) {
      fail_as(ErrorKind::kUsage, "core_mask names no core that this process may use");
    }
  }
  ScopedAffinity(const ScopedAffinity&) = delete;
  ScopedAffinity& operator=(const ScopedAffinity&) = delete;
  ~ScopedAffinity() {
    if (active_) sched_setaffinity(0, sizeof(saved_), &saved_);
  }

 private:
  bool active_;
  cpu_set_t saved_;
};

}  // namespace omf
