#pragma once

#include "calibration/metrics/predictor.h"
#include "converter/report/report.h"

/// Stage 6: the container is run, and its outputs are compared with the reference.
namespace omf {

/// Runs one of a container's programs on the samples, and adds to the report how far it is from the reference.
void measure(const Executable& executable, const Predictor& reference, const SampleSet& samples, const Workers& workers,
             AccuracyReport& report);

/// The inputs of each program.
std::vector<Signature> input_signatures(const Model& model);

}  // namespace omf
