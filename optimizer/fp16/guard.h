#pragma once

#include <functional>
#include <vector>

#include "optimizer/soc.h"

// FP16 has three decimal digits, and holds magnitudes from 6e-5 to 65,504 in full. Most of a network needs no more.
// This finds the parts that do, and keeps them off an NPU that has no FP32; docs/targets.md describes each rule.

namespace omf {

/// What a float tensor held on some samples. Empty if it was not observed.
struct ValueSummary {
  float magnitude = 0;                   ///< The largest that was finite.
  std::vector<double> means, variances;  ///< Per index of the last axis.
  int64_t rows = 0;                      ///< How many values stand behind each of those.
};

struct Observations {
  std::function<ValueSummary(ValueId)> of = [](ValueId) { return ValueSummary{}; };
  /// Noise shows what the constants of a model do, but not how large its real inputs are, or where they lie.
  bool from_real_samples = false;
};

/// Moves to the CPU, with the reason, the nodes of a placed float graph whose results FP16 would spoil.
void keep_off_fp16(Graph& graph, const Soc& soc, const Observations& observations);

}  // namespace omf
