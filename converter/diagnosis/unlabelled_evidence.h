#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "calibration/metrics/metric.h"
#include "calibration/tasks/task.h"

namespace omf {

/// The outputs that tell how well a model does.
struct TellingOutputs {
  size_t first = 0;                   ///< The task reads from this one on. Those before it are in front of a head.
  std::vector<size_t> probabilities;  ///< Those that come from a sigmoid or a softmax.
};

/// How the float model does with its pictures prepared in two ways.
struct PreprocessingEvidence {
  std::string figure;  ///< Its name. More is better.
  double given = 0, alternative = 0;
  bool is_clear = false;  ///< The alternative is better by much, and not by chance.

  /// From -1 to 1 whatever the figure, and then the figure itself for equal gains.
  std::pair<double, double> merit() const {
    const double larger = std::max(given, alternative);
    return {larger > 0 ? (alternative - given) / larger : 0, alternative};
  }
};

/// Without labels there is only the model's own word: a model that gets what it was trained on is surer of its classes,
/// and finds more. Nonsense can make a model sure too, so the alternative must not narrow its classes down to a few,
/// nor lose what it found before. The reference has the given preprocessing, and the candidate the alternative.
class UnlabelledEvidence final : public Metric {
 public:
  /// Whether a model's answers can tell the preprocessing of its task from this alternative.
  static bool exists_for(const Task& task, const TellingOutputs& outputs, const Preprocessing& alternative);

  /// `task` holds the given preprocessing. It and `outputs` must outlive this.
  UnlabelledEvidence(const Task& task, const TellingOutputs& outputs, const Preprocessing& alternative);

  Workers::Merge observe(const Outcome& outcome) override;

  PreprocessingEvidence result() const;

 private:
  struct Side {
    std::vector<double> strengths;  ///< Per sample.
    std::set<int64_t> top_classes;

    void add(const Answer& answer, double strength);
    double mean() const;
  };

  Workers::Merge observe_raw_scores(const Outcome& outcome);
  double strength_of(const Answer& answer) const;
  const char* figure_name() const;
  double least_ratio() const;
  bool gain_is_significant() const;
  bool alternative_is_plausible() const;

  const Task& task_;
  const TellingOutputs& outputs_;
  bool goes_by_confidence_;  ///< In the best class or box. Otherwise by how much is found.
  bool only_swaps_channels_;
  Side given_, alternative_;
  size_t boxes_ = 0, boxes_found_again_ = 0;
};

}  // namespace omf
