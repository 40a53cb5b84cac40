#include "quantizer/recipe/recipe.h"

#include "quantizer/recipe/steps.h"

namespace omf {
namespace {

struct Step {
  const char* name;  ///< In the report.
  Propose* propose;
  std::vector<Step> follow_ups;  ///< Taken only if this step applied.
};

std::vector<Step> recipe_steps() {
  const Step rounding{.name = "weight rounding", .propose = propose_compensated_rounding};
  const Step bias{.name = "bias correction", .propose = propose_bias_correction};
  const Step size{.name = "size limit", .propose = propose_fewer_bits};
  return {
      {.name = "minmax", .propose = propose_minmax_ranges},
      {.name = "range rule", .propose = propose_range_rule},
      {.name = "equalization", .propose = propose_equalization},
      {.name = "outlying samples", .propose = propose_skipping_outliers},
      rounding,
      // What rounding gains may have been hidden behind the layers that are now in float.
      {.name = "mixed precision", .propose = propose_mixed_precision, .follow_ups = {rounding}},
      {.name = "rescue", .propose = propose_rescue},
      bias,
      // Coarse weights gain far more from both than fine ones did. Either can make the file a little larger again.
      {.name = size.name, .propose = size.propose, .follow_ups = {rounding, bias, size}},
      {.name = kGateSearchStep, .propose = propose_meeting_the_gate},
  };
}

/// Takes steps, and holds the best candidate so far.
class Driver {
 public:
  Driver(const RecipeContext& context, Candidate start) : context_(context), best_(std::move(start)) {}

  void take(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      std::optional<Proposal> proposal = step.propose(context_, best_);
      if (!proposal) continue;
      decide(step, std::move(*proposal));
      take(step.follow_ups);
    }
  }

  Quantization result() const {
    return {.plan = best_.plan,
            .steps = log_,
            .skipped = best_.skipped,
            .used_gate_samples = best_.used_gate_samples,
            .held_back_samples = context_.samples.held_back.size()};
  }

 private:
  void decide(const Step& step, Proposal proposal) {
    Candidate& candidate = proposal.candidate;
    candidate.loss = proposal.loss ? *proposal.loss : context_.held_back.measure(candidate.quantized());
    const bool is_better = candidate.loss.total < best_.loss.total;
    const bool kept = proposal.keep == Keep::kAlways || (proposal.keep == Keep::kIfBetter && is_better);
    log_.push_back({.name = step.name,
                    .cosine = candidate.loss.worst_cosine,
                    .float_share = float_share(context_.graph, candidate.plan),
                    .kept = kept});
    if (kept) {
      best_ = std::move(candidate);
    } else if (candidate.analysis == best_.analysis) {
      // The correlations hold for the graph whatever the plan, and a later step may want them again.
      best_.rounding = candidate.rounding;
    }
  }

  const RecipeContext& context_;
  Candidate best_;
  std::vector<RecipeStep> log_;
};

}  // namespace

Quantization run_recipe(const Graph& graph, const SampleSet& samples, const QuantizeOptions& options,
                        const Workers& workers) {
  const SampleSplit split = split_samples(samples);
  const SampleSet& choosing = split.held_back.empty() ? samples : split.held_back;
  LossMeter held_back(graph, choosing, options.constraints.soc, workers);
  const RecipeContext context{.graph = graph,
                              .calibration = samples,
                              .samples = split,
                              .options = options,
                              .workers = workers,
                              .held_back = held_back};
  Driver driver(context, {.fitting = split.fitting});
  driver.take(recipe_steps());
  return driver.result();
}

}  // namespace omf
