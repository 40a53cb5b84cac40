#pragma once

#include <vector>

namespace omf {

/// Milliseconds.
struct Timing {
  double mean = 0, deviation = 0;
  double p50 = 0, p95 = 0;  ///< By nearest rank, so each is a time that was measured.

  static Timing of(std::vector<double> times);
};

double now_ms();

}  // namespace omf
