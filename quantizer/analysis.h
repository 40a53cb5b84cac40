#pragma once

#include "calibration/statistics/range_rules.h"
#include "optimizer/soc.h"
#include "quantizer/equalize.h"
#include "quantizer/sites.h"

namespace omf {

/// What is decided before any measurement.
struct Constraints {
  Soc soc;
  std::vector<std::string> keep_float;  ///< Globs, as for --cpu-nodes.

  /// Why a layer has to stay in float, if it has to.
  std::string against_int8(const Node& layer) const;
};

/// An equalized float graph, and what calibration has learnt about it.
struct Analysis {
  Graph graph;
  ChannelGains gains;
  Statistics statistics;
  std::vector<Site> sites;
  std::vector<Histogram> histograms;  ///< Per site. Empty until count_values().

  Analysis(const Graph& original, const Statistics& original_statistics, Equalization how_much, const Soc& soc);

  /// The second pass over the samples, which every rule but MinMax needs.
  void count_values(const SampleSet& samples, const Workers& workers);

  Range range(size_t site, RangeRule rule) const {
    return histograms.empty() ? sites[site].observed : choose_range(histograms[site], rule);
  }

  /// Everything in INT8 under one rule, except what the constraints and the guards keep in float.
  QuantPlan plan(RangeRule rule, const Constraints& constraints) const;
};

/// The step of a layer's input under the plan, or 0 if the layer is float. `names` is from tensor_names().
float input_scale(const QuantPlan& plan, const Node& layer, const std::vector<std::string>& names);

/// Rounds the weights that the plan has not fitted yet to their nearest levels, so that trials can share them.
void round_remaining_weights(const Graph& graph, QuantPlan& plan);

}  // namespace omf
