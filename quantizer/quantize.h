#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "calibration/statistics/range_rules.h"
#include "quantizer/constraints.h"
#include "quantizer/equalize.h"
#include "quantizer/plan.h"
#include "quantizer/recipe/budget.h"
#include "quantizer/recipe/goals.h"
#include "quantizer/sample_uses.h"

namespace omf {

struct QuantizeOptions {
  Constraints constraints;
  std::optional<RangeRule> rule;  ///< Unset for the whole recipe.

  // What the recipe works toward.
  std::optional<ModelTask> task;
  AccuracyGates gates;
  ReportSamples gate_samples;  ///< Those on which the gates will be judged, with any labels.
  std::optional<int64_t> max_bytes;
  std::function<int64_t(const QuantPlan&)> file_bytes;  ///< The size of the container that a plan gives.
  RecipeBudget budget;
};

/// What one step of the recipe proposed.
struct RecipeStep {
  std::string name;
  double cosine;       ///< The worst output's mean, on the samples that were held back; see Quantization.
  double float_share;  ///< Of multiply-accumulates.
  bool kept;
};

/// The name of that step goes on with the flags of the gates.
constexpr const char* kGateSearchStep = "search for ";

struct Quantization {
  QuantPlan plan;
  std::vector<RecipeStep> steps;
  SampleSet skipped;                 ///< Outliers that the ranges do not cover.
  bool used_gate_samples = false;    ///< Whether QuantizeOptions::gate_samples had a say in the plan.
  bool budget_ended_search = false;  ///< More would have been left in float, but for RecipeBudget::max_float_share.
  /// The calibration samples that `steps` were measured on, and that nothing was fitted to. With too few to spare any
  /// it is 0, and the steps were measured on the samples that they were fitted to.
  size_t held_back_samples = 0;
};

/// Decides how to quantize an optimized, placed graph. `statistics` are its own on `samples`. If the model is partly
/// quantized already, the plan covers its float layers only.
Quantization plan_quantization(const Graph& graph, const Statistics& statistics, const SampleSet& samples,
                               const QuantizeOptions& options, const Workers& workers);

/// Applies the constraints to a plan from a file, and fits again what the file does not hold. Without samples, weights
/// go to their nearest levels.
void refit(const Graph& graph, QuantPlan& plan, const Constraints& constraints, const SampleSet& samples,
           const Workers& workers);

/// A plan that was made for `calibrated`, for the same model at another input shape. There a layer may have another
/// form, and so other rules of the target apply to it. Wherever they can, the two shapes share their weights.
QuantPlan plan_for_shape(QuantPlan plan, const Graph& calibrated, const Graph& graph, const Soc& soc);

/// Whether the model came with its own quantization.
bool is_quantized(const Graph& graph);

}  // namespace omf
