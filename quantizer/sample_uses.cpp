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
  const SampleSet held_back = samples.spread(std::min(kMostHeldBack, samples.size() * kHeldBackPercent / 100));
  return {.fitting = FittingSamples(samples.without(held_back)), .held_back = HeldBackSamples(held_back)};
}

}  // namespace omf
