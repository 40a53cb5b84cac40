#include "converter/stages/diagnose.h"

#include <fmt/ranges.h>

#include "calibration/metrics/output_traits.h"
#include "converter/choices.h"
#include "converter/diagnosis/better_preprocessing.h"
#include "optimizer/optimize.h"

namespace omf {
namespace {

TellingOutputs telling_outputs(const LoadedContainer& container, const Graph& float_model) {
  TellingOutputs outputs{.first = container.has_head() ? float_model.outputs.size() : 0};
  const std::vector<OutputTrait> traits = output_traits(float_model);
  for (size_t output = 0; output < traits.size(); ++output) {
    if (traits[output] == OutputTrait::kProbability) outputs.probabilities.push_back(output);
  }
  return outputs;
}

}  // namespace

void suggest_preprocessing(const LoadedContainer& container, const std::vector<ShapeCheck>& checks,
                           const Workers& workers, Warnings& warnings) {
  const auto sample_count = [](const ShapeCheck& check) { return check.samples.size(); };
  const size_t shape = std::ranges::max_element(checks, {}, sample_count) - checks.begin();
  const ShapeCheck& check = checks[shape];
  if (!container.model().preprocessing || check.samples.is_synthetic()) return;

  // The search runs the model many times and decides no gate, so it can use the optimized graph, which is faster.
  Graph model = check.float_model;
  optimize(model);
  const TellingOutputs outputs = telling_outputs(container, check.float_model);
  Predictor raw = check.at_own_lengths ? check.at_own_lengths : graph_predictor(std::move(model), workers.threads);
  const Predictor float_model = container.followed_by_head(std::move(raw), shape, workers.threads);
  const auto better = find_better_preprocessing(check.task, outputs, float_model, check.samples, workers);
  if (!better) return;
  warnings.add(fmt::format(
      "the preprocessing may be wrong: with --color {} --mean {:g} --std {:g}, the float model's {} goes from {:.3g} "
      "to {:.3g} on {} samples",
      name_in(kColors, better->steps.color), fmt::join(better->steps.mean, ","),
      fmt::join(better->steps.deviation, ","), better->figure, better->before, better->after, better->samples));
}

}  // namespace omf
