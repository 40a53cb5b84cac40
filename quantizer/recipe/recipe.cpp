#include "quantizer/recipe/recipe.h"

#include "quantizer/recipe/steps.h"
#include "quantizer/recipe/verdicts.h"
#include "support/text.h"

namespace omf {
namespace {

struct Step {
  std::string name;  ///< In the report.
  Propose* propose;
  bool only_lowers_loss = true;  ///< If so, it is left out once the loss is negligible.
  std::vector<Step> follow_ups;  ///< Taken only if this step applied.
  bool chooses_ranges = false;   ///< If so, it is left out once layers have scales per token.
};

std::vector<Step> recipe_steps(const AccuracyGates& gates) {
  const Step rounding{.name = "weight rounding", .propose = propose_compensated_rounding};
  const Step bias{.name = "bias correction", .propose = propose_bias_correction};
  const Step size{.name = "size limit", .propose = propose_fewer_bits, .only_lowers_loss = false};
  return {
      {.name = "minmax", .propose = propose_minmax_ranges, .only_lowers_loss = false},
      {.name = "scales per token", .propose = propose_scales_per_token, .only_lowers_loss = false},
      {.name = "equalization", .propose = propose_equalization, .chooses_ranges = true},
      {.name = "range rule", .propose = propose_range_rule, .chooses_ranges = true},
      {.name = "outlying samples", .propose = propose_skipping_outliers, .chooses_ranges = true},
      {.name = "tighter ranges", .propose = propose_tighter_ranges, .chooses_ranges = true},
      {.name = "ranges from all samples", .propose = propose_ranges_from_all_samples, .chooses_ranges = true},
      {.name = "scales per token", .propose = propose_some_scales_per_token},
      {.name = "INT8 products", .propose = propose_int8_products, .only_lowers_loss = false},
      rounding,
      {.name = "weighted rounding", .propose = propose_weighted_rounding},
      // What rounding gains may have been hidden behind the layers that are now in float.
      {.name = "mixed precision", .propose = propose_mixed_precision, .follow_ups = {rounding}},
      {.name = "rescue", .propose = propose_rescue, .only_lowers_loss = false},
      bias,
      // Coarse weights gain far more from both than fine ones did. Either can make the file a little larger again.
      {.name = size.name, .propose = size.propose, .only_lowers_loss = false, .follow_ups = {rounding, bias, size}},
      {.name = kGateSearchStep + join(gates.flags()), .propose = propose_meeting_the_gate, .only_lowers_loss = false},
  };
}

/// Takes steps, and holds the best candidate so far.
class Driver {
 public:
  Driver(const RecipeContext& context, Candidate start) : context_(context), best_(std::move(start)) {}

  void take(const Step& step) {
    if (step.only_lowers_loss && best_.loss.total <= context_.options.budget.negligible_loss) return;
    if (best_.plan.has_scales_per_token()) {
      // Such models are large, and these steps would take minutes for a gain that nobody has asked for.
      const bool meets_target = best_.loss.shortfall() <= context_.options.budget.target_loss;
      if (step.chooses_ranges || (step.only_lowers_loss && meets_target)) return;
    }
    std::optional<Proposal> proposal = step.propose(context_, best_);
    if (!proposal) return;
    decide(step, std::move(*proposal));
    for (const Step& next : step.follow_ups) take(next);
  }

  Quantization result() const {
    return {.plan = best_.plan,
            .steps = log_,
            .skipped = best_.skipped,
            .used_gate_samples = best_.used_gate_samples,
            .budget_ended_search = best_.budget_ended_search,
            .held_back_samples = context_.samples.held_back.size()};
  }

 private:
  void decide(const Step& step, Proposal proposal) {
    Candidate& candidate = proposal.candidate;
    candidate.loss = proposal.loss ? *proposal.loss : context_.held_back.measure(candidate.quantized());
    const bool kept = deserves_keeping(context_, candidate, best_, proposal.keep);
    log_.push_back({.name = step.name,
                    .cosine = candidate.loss.worst_cosine,
                    .float_share = float_share(context_.graph, candidate.plan),
                    .kept = kept});
    if (kept) {
      best_ = std::move(candidate);
      return;
    }
    // These hold whatever the plan, and a later step may want them again.
    if (best_.rounding == nullptr && candidate.analysis == best_.analysis) best_.rounding = candidate.rounding;
    if (best_.profile == nullptr && candidate.skipped.size() == best_.skipped.size()) best_.profile = candidate.profile;
    best_.budget_ended_search = candidate.budget_ended_search;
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
  // Progress within a pass says little of the whole, so each is shown with the number of its step.
  std::string position;
  Workers numbered = workers;
  if (workers.progress) {
    numbered.progress = [&](std::string_view pass, size_t done, size_t total) {
      workers.progress(cat(position, pass), done, total);
    };
  }
  LossMeter held_back(graph, choosing, options.constraints.soc, numbered, options.task);
  const RecipeContext context{.graph = graph,
                              .calibration = samples,
                              .samples = split,
                              .options = options,
                              .workers = numbered,
                              .held_back = held_back};
  Driver driver(context, {.fitting = split.fitting});
  const std::vector<Step> steps = recipe_steps(options.gates);
  for (size_t index = 0; index < steps.size(); ++index) {
    position = cat("step ", index + 1, " of ", steps.size(), ": ");
    driver.take(steps[index]);
  }
  return driver.result();
}

}  // namespace omf
