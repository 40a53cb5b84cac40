#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "calibration/metrics/metric.h"
#include "calibration/tasks/task.h"

namespace omf {

/// How the float model does with its pictures prepared in two ways.
struct Evidence {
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
  /// Whether a model's answers can tell anything for a task of this kind.
  static bool exists_for(TaskKind kind);

  /// `task` must outlive this. `is_gentler` says that the alternative spreads the pixels less widely.
  UnlabelledEvidence(const Task& task, size_t first_output, bool is_gentler);

  Workers::Merge observe(const Outcome& outcome) override;

  Evidence result() const;

 private:
  struct Side {
    std::vector<double> strengths;  ///< Per sample.
    std::set<int64_t> top_classes;

    void add(const Answer& answer, double strength);
    double mean() const;
  };

  double strength_of(const Answer& answer) const;
  const char* figure_name() const;
  bool gain_is_significant() const;
  bool alternative_is_plausible() const;

  const Task& task_;
  size_t first_output_;
  bool goes_by_confidence_;  ///< In the best class or box. Otherwise by how much is found.
  Side given_, alternative_;
  size_t boxes_ = 0, boxes_found_again_ = 0;
};

}  // namespace omf
