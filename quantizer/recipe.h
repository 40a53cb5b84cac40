#pragma once

#include "quantizer/quantize.h"

namespace omf {

/// Calibration samples to fit to, and others to judge on. With very few, both are all of them.
struct SampleSplit {
  SampleSet fitted, held_back;
  explicit SampleSplit(const SampleSet& samples);
};

/// The `auto` method; see docs/quantization.md.
Quantization run_recipe(const Graph& graph, const Statistics& statistics, const SampleSet& samples,
                        const QuantizeOptions& options, const Workers& workers);

}  // namespace omf
