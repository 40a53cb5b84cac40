#pragma once

#include "calibration/samples/samples.h"

namespace omf {

/// The calibration samples, as some to fit to and others to measure on. With very few, both are all of them.
struct SampleSplit {
  SampleSet fitting;
  SampleSet held_back;
};

SampleSplit split_samples(const SampleSet& samples);

}  // namespace omf
