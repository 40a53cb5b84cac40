#pragma once

#include <map>
#include <string>

#include "quantizer/analysis.h"
#include "quantizer/sensitivity/profile.h"

namespace omf {

/// Where the loss of a plan is predicted to come from.
struct PlanLosses {
  /// Per integer layer: from rounding its input, as far as that reaches the outputs through this layer, and its
  /// weights.
  std::map<std::string, double> of_layers;
  /// Per group of the analysis that its producers round: what reaches the outputs through its other readers.
  std::map<size_t, double> of_other_readers;

  double total() const;
  /// Adds other losses, scaled so that they come to `amount` together.
  void add_scaled(const PlanLosses& other, double amount);
};

/// `profile` is that of `original`, the graph before equalization.
PlanLosses predict_losses(const Graph& original, const SensitivityProfile& profile, const Analysis& analysis,
                          const QuantPlan& plan);

/// What rounding the activations is predicted to lose, without their clipping and without the weights.
double predict_rounding_loss(const SensitivityProfile& profile, const Analysis& analysis, const QuantPlan& plan);
/// The same if the step of each channel shrank as its values do, from those that the profile saw to `narrower`, which
/// are statistics of the graph before equalization. A range that clips them already would shrink less.
double least_rounding_loss(const SensitivityProfile& profile, const Analysis& analysis, const QuantPlan& plan,
                           const Statistics& narrower);

}  // namespace omf
