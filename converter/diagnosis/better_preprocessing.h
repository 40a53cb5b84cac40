#pragma once

#include <optional>
#include <string>

#include "calibration/metrics/predictor.h"
#include "calibration/tasks/task.h"
#include "converter/diagnosis/unlabelled_evidence.h"
#include "support/workers.h"

namespace omf {

/// A way to prepare pictures under which the float model does clearly better than under the given one.
struct BetterPreprocessing {
  Preprocessing steps;
  std::string figure;  ///< What was compared, to follow "its": "top1", "mean confidence".
  double before = 0, after = 0;
  size_t samples = 0;
};

/// Tries the other channel order and the usual means and scales in place of `task.model().preprocessing`, each on a few
/// samples, and the most promising on more. Gives nothing at once unless the samples are pictures or pixel arrays.
///
/// `float_model` is the report's reference.
std::optional<BetterPreprocessing> find_better_preprocessing(const Task& task, const TellingOutputs& outputs,
                                                             const Predictor& float_model, const SampleSet& samples,
                                                             const Workers& workers);

}  // namespace omf
