#pragma once

#include <vector>

#include "calibration/metrics/intervals.h"
#include "calibration/metrics/spread.h"
#include "calibration/tasks/answer.h"
#include "calibration/tasks/task.h"
#include "support/workers.h"

namespace omf {

/// How far one answer of a candidate is the reference's, over many samples; see docs/tasks.md.
class Agreement {
 public:
  /// Of `total` things that were compared, `same` agreed. Either may have a fraction.
  struct Tally {
    double same = 0, total = 0;
  };

  /// What all embeddings share tells no two apart, and would lift every cosine. Fewer samples do not show that part.
  static constexpr size_t kLeastForAMean = 10;

  Agreement(TaskKind kind, PictureSize picture) : kind_(kind), picture_(picture) {}

  /// As Metric::observe. An answer that was read from NaN is not valid, and agrees with nothing.
  Workers::Merge observe(const Answer& candidate, const Answer& reference, bool is_valid);

  Figure overall() const;
  /// From 0 to 1, in the order in which they were observed.
  std::vector<double> per_sample() const;

 private:
  struct Observed {
    bool is_valid = true;
    Tally tally;
    // Embeddings and regressions are judged by how the reference varies, which is known only at the end.
    std::vector<float> candidate, reference;
    double signal = 0, noise = 0;
  };

  std::vector<Tally> tallies() const;
  Tally tally_embedding(const Observed& sample) const;

  TaskKind kind_;
  PictureSize picture_;
  std::vector<Observed> samples_;
  Spread spread_;
};

}  // namespace omf
