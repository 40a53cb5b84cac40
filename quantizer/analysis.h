#pragma once

#include <set>

#include <vector>

#include "calibration/statistics/range_rules.h"
#include "quantizer/constraints.h"
#include "quantizer/gains.h"
#include "quantizer/groups.h"
#include "quantizer/sample_uses.h"

namespace omf {

/// An equalized float graph and what calibration has learnt about it, from which a plan follows for any range rule.
class Analysis {
 public:
  /// `statistics` are those of `original`, the graph before equalization.
  Analysis(const Graph& original, const Statistics& statistics, ChannelGains gains);

  /// The second pass over the samples, which every rule but MinMax needs.
  void fill_histograms(const FittingSamples& samples, const Workers& workers);

  const Graph& graph() const { return graph_; }
  const ChannelGains& gains() const { return gains_; }
  const Statistics& original_statistics() const { return original_statistics_; }
  const std::vector<QuantizationGroup>& groups() const { return groups_; }

  /// Everything in INT8 under one rule, except what the constraints and the guards keep in float. No weights are
  /// fitted.
  QuantPlan plan(RangeRule rule, const Constraints& constraints) const;
  /// The same with a range for each of groups(), and the name of the rule that chose them. `harmless` names the
  /// layers whose inputs are known to lose little in those ranges.
  QuantPlan plan(const std::vector<Range>& ranges, const std::string& rule, const Constraints& constraints,
                 const std::set<std::string>& harmless = {}) const;

 private:
  Range range(size_t group, RangeRule rule) const;

  Statistics original_statistics_;
  ChannelGains gains_;
  Graph graph_;
  Statistics statistics_;
  std::vector<QuantizationGroup> groups_;
  std::vector<Histogram> histograms_;  ///< Per group.
};

}  // namespace omf
