#pragma once

#include "converter/host.h"
#include "converter/report/report.h"
#include "converter/stages/loaded_container.h"

/// Stage 6: the container is run, and its outputs are compared with the reference's.
namespace omf {

/// What one of a container's programs is held against.
struct ShapeCheck {
  Task task;
  SampleSet samples;     ///< With their labels, if there are any. Empty if none fits the shape.
  Graph float_model;     ///< As imported, and without a head.
  std::string expected;  ///< A folder of saved raw outputs, which take the place of the float model's. Or empty.
  /// Runs the float model if the program has ranges. `float_model` is then only that at their top.
  Predictor at_own_lengths;
  Predictor candidate;  ///< If set, it takes the place of the container's program.
};

/// Gives the outputs that are right, in the order of LoadedContainer::predictor().
Predictor reference_for(const LoadedContainer& container, size_t shape, const ShapeCheck& check, int threads);

/// Gives the outputs that are judged.
Predictor candidate_for(const LoadedContainer& container, size_t shape, const ShapeCheck& check, int threads);

/// Takes one check per shape. It fills in the figures of the report, and warns of what looks wrong.
void measure_container(const LoadedContainer& container, const std::vector<ShapeCheck>& checks, bool thumbnails,
                       const Workers& workers, AccuracyReport& report, Warnings& warnings);

}  // namespace omf
