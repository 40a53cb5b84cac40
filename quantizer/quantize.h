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

namespace omf {

struct QuantizeOptions {
  Constraints constraints;
  std::optional<RangeRule> rule;  ///< Unset for the whole recipe.

  // What the recipe works toward.
  std::optional<double> min_cosine;
  SampleSet gate_samples;  ///< Those on which `min_cosine` will be judged.
  std::optional<int64_t> max_bytes;
  std::function<int64_t(const QuantPlan&)> file_bytes;  ///< The size of the container that a plan gives.
  RecipeBudget budget;
};

/// What one step of the recipe proposed.
struct RecipeStep {
  std::string name;
  double cosine;       ///< The worst output's mean, on calibration samples that were held back.
  double float_share;  ///< Of multiply-accumulates.
  bool kept;
};

constexpr const char* kGateSearchStep = "search for --min-cosine";

struct Quantization {
  QuantPlan plan;
  std::vector<RecipeStep> steps;
  SampleSet skipped;               ///< Outliers that the ranges do not cover.
  bool used_gate_samples = false;  ///< Whether QuantizeOptions::gate_samples had a say in the plan.
};

/// Decides how to quantize an optimized, placed float graph. `statistics` are its own on `samples`.
Quantization plan_quantization(const Graph& graph, const Statistics& statistics, const SampleSet& samples,
                               const QuantizeOptions& options, const Workers& workers);

/// Applies the constraints to a plan from a file, and fits again what the file does not hold. Without samples, weights
/// go to their nearest levels.
void refit(const Graph& graph, QuantPlan& plan, const Constraints& constraints, const SampleSet& samples,
           const Workers& workers);

/// Whether the model came with its own quantization.
bool is_quantized(const Graph& graph);

}  // namespace omf
