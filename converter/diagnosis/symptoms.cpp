#include "converter/diagnosis/symptoms.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>

#include "calibration/metrics/metrics.h"
#include "support/text.h"

namespace omf {
namespace {

constexpr const char* kCheckPreprocessing = "check --mean, --std, --color and --resize, or how the samples were made";

bool are_equal(const Tensor& a, const Tensor& b) { return a.bytes().view() == b.bytes().view(); }

std::set<ValueId> values_computed_from_inputs(const Graph& graph) {
  std::set<ValueId> computed;
  for (const Port& port : graph.inputs) computed.insert(port.tensor);
  for (const Node& node : graph.nodes) {
    const bool reads_one = std::ranges::any_of(node.inputs, [&](ValueId id) { return computed.contains(id); });
    if (reads_one) computed.insert(node.outputs.begin(), node.outputs.end());
  }
  return computed;
}

bool samples_differ(const SampleSet& samples) {
  const std::vector<Tensor> first = samples.load(0);
  for (size_t index = 1; index < samples.size(); ++index) {
    if (!std::ranges::equal(first, samples.load(index), are_equal)) return true;
  }
  return false;
}

/// How many equal results it takes before that is no coincidence. A saturated score or a class number may well repeat.
size_t samples_to_call_constant(const TensorType& type) {
  constexpr size_t kForFloats = 4;
  constexpr size_t kForSingleValuesAndIntegers = 32;
  return holds_floats(type) && type.elements() > 1 ? kForFloats : kForSingleValuesAndIntegers;
}

/// What guessing scores on the first of the task's labelled metrics, where that is known.
std::optional<double> chance_level(const Task& task) {
  constexpr double kCoinToss = 0.5;
  switch (task.kind()) {
    case TaskKind::kClassify:
      if (task.class_count() < 2) return std::nullopt;
      return 1 / static_cast<double>(task.class_count());
    case TaskKind::kDecide:
    case TaskKind::kEmbed:
      return kCoinToss;
    case TaskKind::kDetect:
    case TaskKind::kKeypoints:
    case TaskKind::kText:
    case TaskKind::kRegress:
      return 0;
    case TaskKind::kSegment:  // It depends on how much of the pictures is background.
      return std::nullopt;
  }
  internal_error("unknown task");
}

bool is_near(const Figure& figure, double chance) {
  // On the way from guessing (0) to perfect (1). Few models in use are below the first. The second asks for enough
  // samples to rule out a decent one.
  constexpr double kMostSkill = 0.05;
  constexpr double kMostSkillWithinInterval = 0.5;
  if (!figure.interval) return false;
  const auto skill = [&](double value) { return (value - chance) / (1 - chance); };
  const bool could_be_guessing = skill(figure.value) < kMostSkill || figure.interval->low <= chance;
  return could_be_guessing && skill(figure.interval->high) < kMostSkillWithinInterval;
}

}  // namespace

bool is_at_chance(const Task& task, const TaskResult& result) {
  constexpr size_t kSamplesToExpectSkill = 8;  // A few may all be hard ones.
  if (result.metrics.empty() || result.metric_is_own || result.labelled_samples < kSamplesToExpectSkill) return false;
  const std::optional<double> chance = chance_level(task);
  return chance && is_near(result.metrics.front().before, *chance);
}

Symptoms::Symptoms(const Graph& model) {
  const std::set<ValueId> computed = values_computed_from_inputs(model);
  outputs_.reserve(model.outputs.size());
  for (const Port& port : model.outputs) {
    const bool can_change = computed.contains(port.tensor) && model.type(port.tensor).elements() > 0;
    outputs_.push_back({.name = port.name, .has_changed = !can_change});
  }
}

Workers::Merge Symptoms::observe(const Outcome& outcome) {
  return [this, values = outcome.reference] {
    for (size_t index = 0; index < outputs_.size(); ++index) {
      Output& output = outputs_[index];
      if (output.has_changed) continue;
      if (!output.first) output.first = values[index];
      if (are_equal(output.first, values[index])) continue;
      output.has_changed = true;
      output.first = {};
    }
  };
}

std::vector<std::string> Symptoms::warnings(const SampleSet& samples, const Task& task,
                                            const TaskResult& result) const {
  // A few pictures may well hold nothing to find.
  constexpr size_t kSamplesToExpectAFind = 4;
  // Noise is not meant to give a model anything to work on.
  if (samples.empty() || samples.is_synthetic()) return {};

  std::vector<std::string> found;
  std::vector<std::string> constant_outputs;
  for (const Output& output : outputs_) {
    if (output.has_changed || samples.size() < samples_to_call_constant(output.first.type())) continue;
    constant_outputs.push_back(cat("'", printable_name(output.name), "'"));
  }
  if (!constant_outputs.empty() && samples_differ(samples)) {
    found.push_back(
        fmt::format("output {} of the float model never changes over {} samples, so matching it shows little; {}",
                    join(constant_outputs), samples.size(), kCheckPreprocessing));
  }

  if (result.nothing_found && samples.size() >= kSamplesToExpectAFind) {
    found.push_back(
        fmt::format("the float model finds nothing in any of {} samples; {}", samples.size(), kCheckPreprocessing));
  } else if (is_at_chance(task, result)) {
    const LabelledMetric& metric = result.metrics.front();
    found.push_back(
        fmt::format("the float model itself is at chance, with a {} of {:.3f} on {} labelled samples; {}, and "
                    "that the labels are numbered as the model's classes are",
                    metric.name, metric.before.value, result.labelled_samples, kCheckPreprocessing));
  }
  return found;
}

}  // namespace omf
