#pragma once

#include <utility>

#include "calibration/samples/samples.h"

namespace omf {

/// A figure flatters a model if the samples that it is measured on have also shaped that model. So samples have a type
/// for each use, and those of one use cannot be passed for another by mistake.
enum class SampleUse : uint8_t {
  kFitting,   ///< Ranges, gains, weights, biases and sensitivities are computed from them.
  kHeldBack,  ///< They choose among plans.
  kReport,    ///< They judge the result.
};

template <SampleUse kUse>
class SamplesFor : public SampleSet {
 public:
  SamplesFor() = default;
  /// Any samples may be reported on. Letting them shape the model has to be spelled out.
  explicit(kUse != SampleUse::kReport) SamplesFor(SampleSet samples) : SampleSet(std::move(samples)) {}

  SamplesFor spread(size_t count) const { return SamplesFor(SampleSet::spread(count)); }
  SamplesFor without(const SampleSet& part) const { return SamplesFor(SampleSet::without(part)); }
};

using FittingSamples = SamplesFor<SampleUse::kFitting>;
using HeldBackSamples = SamplesFor<SampleUse::kHeldBack>;
using ReportSamples = SamplesFor<SampleUse::kReport>;

/// Where several plans are measured on the same samples, the float model's outputs are kept up to this size.
constexpr int64_t kKeptOutputBytes = 64 << 20;

struct SampleSplit {
  FittingSamples fitting;
  HeldBackSamples held_back;  ///< Empty if there are too few samples to spare any.
};

/// Divides the calibration samples.
SampleSplit split_samples(const SampleSet& samples);

}  // namespace omf
