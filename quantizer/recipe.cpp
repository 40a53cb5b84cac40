#include "quantizer/recipe.h"

#include "calibration/statistics/outliers.h"
#include "quantizer/bias_correction.h"
#include "quantizer/judge.h"
#include "quantizer/mixed_precision.h"
#include "quantizer/rounding.h"
#include "quantizer/size_budget.h"

namespace omf {
namespace {

/// Without a gate, float layers are spent until the held-back samples lose no more than this, up to kMostFloat.
constexpr double kDefaultLoss = 0.003;
constexpr double kMostFloat = 0.19;
/// Below this loss there is nothing left to look for.
constexpr double kNegligibleLoss = 2e-5;

class Recipe {
 public:
  Recipe(const Graph& graph, const SampleSet& samples, const QuantizeOptions& options, const Workers& workers)
      : original_(graph),
        samples_(samples),
        split_(samples),
        options_(options),
        workers_(workers),
        judge_(graph, split_.held_back, options.constraints.soc, workers) {}

  Quantization run(const Statistics& statistics) {
    choose_ranges(statistics);
    rounding_.emplace(graph(), split_.fitted, workers_);
    try_rounding();
    if (loss_.total > kNegligibleLoss || options_.min_cosine) mix_precisions();
    try_bias_correction();
    if (options_.max_bytes) fit_size();
    if (options_.min_cosine) meet_gate();
    return {std::move(plan_), std::move(steps_), std::move(skipped_), used_gate_samples_};
  }

 private:
  const Graph& graph() const { return analysis_->graph; }
  Loss measure(const QuantPlan& plan) const { return judge_(apply_plan(graph(), plan)); }

  void record(const char* step, const Loss& loss, const QuantPlan& plan, bool kept = true) {
    steps_.push_back({step, 1 - loss.worst, float_share(original_, plan), kept});
    if (kept) loss_ = loss;
  }

  /// Adopts a changed plan if the held-back samples gain by it.
  bool adopt_if_better(const char* step, QuantPlan changed) {
    const Loss loss = measure(changed);
    const bool better = loss.total < loss_.total;
    record(step, loss, changed, better);
    if (better) plan_ = std::move(changed);
    return better;
  }

  struct Choice {
    Equalization equalization;
    RangeRule rule;
    Loss loss;
    QuantPlan plan;
  };

  /// Each rule's result, with MinMax first.
  std::vector<Choice> try_rules(const SampleSet& samples, const Statistics& statistics, Equalization how_much) const {
    Analysis analysis(original_, statistics, how_much, options_.constraints.soc);
    analysis.count_values(samples, workers_);
    std::vector<Choice> choices;
    for (const RangeRule rule : {RangeRule::kMinMax, RangeRule::kPercentile, RangeRule::kMse}) {
      QuantPlan plan = analysis.plan(rule, options_.constraints);
      const Loss loss = judge_(apply_plan(analysis.graph, plan));
      choices.push_back({how_much, rule, loss, std::move(plan)});
    }
    return choices;
  }

  static Choice best_of(const std::vector<Choice>& choices) {
    return *std::ranges::min_element(choices, {}, [](const Choice& choice) { return choice.loss.total; });
  }

  Choice choose_rule() {
    const Statistics fitted = collect_statistics(original_, split_.fitted, workers_);
    const std::vector<Choice> guarded = try_rules(split_.fitted, fitted, Equalization::kGuard);
    const Choice plain = best_of(guarded);
    const Choice equalized = best_of(try_rules(split_.fitted, fitted, Equalization::kFull));
    const bool equalizes = equalized.loss.total < plain.loss.total;
    record("minmax", guarded.front().loss, guarded.front().plan);
    record("range rule", plain.loss, plain.plan, plain.rule != RangeRule::kMinMax);
    record("equalization", equalized.loss, equalized.plan, equalizes);
    return equalizes ? equalized : plain;
  }

  /// Leaves the outliers out of all fitting, if the other samples gain clearly more by that than they lose.
  void try_skipping_outliers(Choice& chosen) {
    constexpr double kClearlyBetter = 0.8;
    constexpr size_t kMostJudged = 16;
    const SampleSet outliers = outlying_samples(original_, samples_, workers_);
    if (outliers.empty()) return;
    const SampleSet typical = split_.fitted.without(outliers);
    Choice narrow = best_of(try_rules(typical, collect_statistics(original_, typical, workers_), Equalization::kFull));

    // The held-back samples may be too few to hold both kinds, and a range is hardly fitted to any one sample.
    const Judge on_typical(original_, samples_.without(outliers).spread(kMostJudged), options_.constraints.soc,
                           workers_);
    const Judge on_outliers(original_, outliers.spread(kMostJudged), options_.constraints.soc, workers_);
    const double weight = static_cast<double>(outliers.size()) / static_cast<double>(samples_.size());
    const auto overall = [&](const Choice& choice) {
      const Graph quantized = apply_plan(equalize(original_, choice.plan.gains), choice.plan);
      return std::lerp(on_typical(quantized).total, on_outliers(quantized).total, weight);
    };
    const bool better = overall(narrow) < kClearlyBetter * overall(chosen);
    record("outlying samples", narrow.loss, narrow.plan, better);
    if (!better) return;
    chosen = std::move(narrow);
    skipped_ = outliers;
    split_.fitted = typical;
  }

  /// The held-back samples choose how ranges are found. The ranges themselves then come from those samples too.
  void choose_ranges(const Statistics& statistics) {
    Choice chosen = choose_rule();
    try_skipping_outliers(chosen);
    const SampleSet covered = samples_.without(skipped_);
    analysis_.emplace(original_, skipped_.empty() ? statistics : collect_statistics(original_, covered, workers_),
                      chosen.equalization, options_.constraints.soc);
    analysis_->count_values(covered, workers_);
    plan_ = analysis_->plan(chosen.rule, options_.constraints);
    plan_.skips_outliers = !skipped_.empty();
    round_remaining_weights(graph(), plan_);
    loss_ = measure(plan_);
  }

  /// Fits the weights that a change has cleared.
  void fit_weights(QuantPlan& plan) const {
    if (plan.compensated_rounding) rounding_->fit(plan);
    round_remaining_weights(graph(), plan);
  }

  void refit_plan() {
    fit_weights(plan_);
    if (plan_.bias_correction) correct_biases(graph(), plan_, split_.fitted, workers_);
  }

  void try_rounding() {
    QuantPlan changed = plan_;
    changed.compensated_rounding = true;
    for (auto& [name, layer] : changed.layers) layer.weights = {};
    fit_weights(changed);
    adopt_if_better("weight rounding", std::move(changed));
  }

  void try_bias_correction() {
    QuantPlan changed = plan_;
    changed.bias_correction = true;
    correct_biases(graph(), changed, split_.fitted, workers_);
    adopt_if_better("bias correction", std::move(changed));
  }

  void mix_precisions() {
    constexpr int kMostRounds = 4;
    mixer_.emplace(*analysis_, plan_, samples_, workers_);
    mixer_->refine_ranges();
    mixer_->spare_bargains();
    Loss loss = measure(plan_);
    for (int round = 0; round < kMostRounds && loss.worst > kDefaultLoss; ++round) {
      // Half steps, since the losses of single layers do not quite add up.
      if (!mixer_->spare_down_to(std::max(0.9 * kDefaultLoss / loss.worst, round == 0 ? 0.5 : 0.0), kMostFloat)) break;
      loss = measure(plan_);
    }
    // Ranges may have moved, and with them the room for each bias.
    for (auto& [name, layer] : plan_.layers) layer.weights = {};
    fit_weights(plan_);
    record("mixed precision", loss, plan_);
    // Its gain may have been hidden behind the layers that are now float.
    if (!plan_.compensated_rounding) try_rounding();
  }

  /// False if the file is too large even at the fewest bits.
  bool shrink_to_size() {
    for (int64_t bytes = 0; (bytes = options_.file_bytes(plan_)) > *options_.max_bytes;) {
      if (!budget_) budget_.emplace(graph(), plan_, samples_, workers_);
      if (!budget_->save(plan_, bytes - *options_.max_bytes)) return false;
      refit_plan();
    }
    return true;
  }

  void fit_size() {
    if (options_.file_bytes(plan_) <= *options_.max_bytes) return;
    shrink_to_size();
    record("size limit", measure(plan_), plan_);
    // Coarse weights gain far more from these than fine ones did.
    if (!plan_.compensated_rounding) try_rounding();
    if (!plan_.bias_correction) try_bias_correction();
    shrink_to_size();
  }

  void meet_gate() {
    const Judge gate(original_, options_.gate_samples, options_.constraints.soc, workers_);
    const double allowed = 1 - *options_.min_cosine;
    bool searched = false;
    for (double loss = 0; (loss = gate(apply_plan(graph(), plan_)).worst) > allowed; searched = true) {
      const double fraction = std::clamp(0.9 * allowed / loss, 0.25, 0.8);
      if (!mixer_->spare_down_to(fraction, 2) && (options_.max_bytes || !mixer_->widen_all_weights())) break;
      refit_plan();
      if (options_.max_bytes && !shrink_to_size()) break;
    }
    used_gate_samples_ = searched;
    if (searched) record(kGateSearchStep, measure(plan_), plan_);
  }

  const Graph& original_;
  const SampleSet& samples_;
  SampleSplit split_;
  SampleSet skipped_;
  const QuantizeOptions& options_;
  const Workers& workers_;
  Judge judge_;

  std::optional<Analysis> analysis_;
  std::optional<CompensatedRounding> rounding_;
  std::optional<MixedPrecision> mixer_;
  std::optional<SizeBudget> budget_;
  QuantPlan plan_;
  Loss loss_;
  bool used_gate_samples_ = false;
  std::vector<RecipeStep> steps_;
};

}  // namespace

SampleSplit::SampleSplit(const SampleSet& samples) : fitted(samples), held_back(samples) {
  constexpr size_t kMostHeldBack = 48;
  constexpr size_t kLeastToSplit = 8;
  if (samples.size() < kLeastToSplit) return;
  held_back = samples.spread(std::min(kMostHeldBack, samples.size() * 3 / 10));
  fitted = samples.without(held_back);
}

Quantization run_recipe(const Graph& graph, const Statistics& statistics, const SampleSet& samples,
                        const QuantizeOptions& options, const Workers& workers) {
  return Recipe(graph, samples, options, workers).run(statistics);
}

}  // namespace omf
