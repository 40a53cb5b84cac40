#include "quantizer/sample_uses.h"

#include <algorithm>

namespace omf {

SampleSplit split_samples(const SampleSet& samples) {
  // With fewer, just one or two would be held back, and they would be missed in the fitting.
  constexpr size_t kFewestToSplit = 8;
  constexpr size_t kHeldBackPercent = 30;
  // Every proposal is run on all of them, and this many tell better from worse.
  constexpr size_t kMostHeldBack = 48;
  if (samples.size() < kFewestToSplit) return {.fitting = FittingSamples(samples)};
  // The steps of a stream are much alike, so it takes many more of them. Only whole sequences show drift.
  constexpr size_t kMostHeldBackSteps = 2048;
  const size_t share = samples.size() * kHeldBackPercent / 100;
  const bool can_drift = samples.state_ports().count > 0 && samples.has_sequences();
  const SampleSet held_back = can_drift ? samples.spread_sequences(std::min(kMostHeldBackSteps, share))
                                        : samples.spread(std::min(kMostHeldBack, share));
  return {.fitting = FittingSamples(samples.without(held_back)), .held_back = HeldBackSamples(held_back)};
}

}  // namespace omf
