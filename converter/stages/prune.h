#pragma once

#include <functional>
#include <optional>

#include "converter/stages/open_samples.h"
#include "quantizer/plan.h"

/// An optional stage in front of placement: whole channels are removed. What follows sees just a smaller float model.
namespace omf {

struct PrunedModel {
  PreparedModel model;  ///< Its `imported` graphs, which the report compares with, are whole.
  KeptChannels kept;    ///< Empty if nothing was removed.
  bool used_reported_samples = false;
};

/// Whether the container made from a pruned model passes the gates on its accuracy.
using PassesGates = std::function<bool(const PrunedModel&)>;

/// Prunes as --prune or the `saved` parameters say. Without either, it gives the model as it is.
PrunedModel prune_model(const ConvertOptions& options, const PreparedModel& model, const OpenedSamples& samples,
                        const std::optional<QuantPlan>& saved, const PassesGates& passes_gates, const Host& host);

/// For the first shape. Nothing if no channel was removed.
std::optional<PruningReport> report_on_pruning(const PreparedModel& whole, const PrunedModel& pruned);

}  // namespace omf
