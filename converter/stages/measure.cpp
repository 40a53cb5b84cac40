#include "converter/stages/measure.h"

#include "calibration/metrics/evaluator.h"
#include "converter/diagnosis/symptoms.h"
#include "converter/report/phrases.h"
#include "converter/stages/flattened_output.h"
#include "converter/stages/thumbnails.h"

namespace omf {
namespace {

/// The cosine and its kin, for each raw output. A classifier's scores are also checked against the labels.
std::vector<OutputAccuracy> accuracy_per_output(const LoadedContainer& container, const Task& task) {
  const Types types = container.raw_outputs(0).types;
  const size_t first_scores = std::ranges::find_if(types, holds_class_scores) - types.begin();
  const size_t labelled = container.has_head() ? first_scores : task.output_index(0);
  std::vector<OutputAccuracy> metrics;
  metrics.reserve(types.size());
  for (size_t output = 0; output < types.size(); ++output)
    metrics.emplace_back(output, task.kind() == TaskKind::kClassify && output == labelled);
  return metrics;
}

template <class SomeMetric>
void enlist(std::vector<SomeMetric>& some, std::vector<Metric*>& all) {
  for (SomeMetric& metric : some) all.push_back(&metric);
}

/// One watcher for each output that has been quantized to 8 bits as a whole.
std::vector<FlattenedOutput> watch_quantized_ports(const Program& program, const std::vector<OutputTrait>& traits) {
  std::vector<FlattenedOutput> watchers;
  for (size_t output = 0; output < program.outputs.size(); ++output) {
    const Port& port = program.outputs[output];
    // Most of a classifier's probabilities are next to zero, and lose nothing that matters.
    if (port.scale > 0 && traits[output] != OutputTrait::kProbability) watchers.emplace_back(output, port);
  }
  return watchers;
}

/// Measures one shape after another, and keeps the figures that are taken over all of them.
class ContainerMeter {
 public:
  ContainerMeter(const LoadedContainer& container, const Task& task, const Workers& workers, Warnings& warnings)
      : container_(container), workers_(workers), warnings_(warnings), pooled_(accuracy_per_output(container, task)) {}

  ShapeAccuracy measure(size_t shape, const ShapeCheck& check) {
    ShapeAccuracy found{.shape = shape_name(container_.program(shape)), .samples = check.samples.size()};
    if (check.samples.empty()) return found;

    const std::vector<std::string> names = container_.raw_outputs(shape).names;
    TaskMetric task(check.task, container_.has_head() ? names.size() : 0);
    std::vector<OutputAccuracy> accuracies = accuracy_per_output(container_, check.task);
    const std::vector<OutputTrait> traits = output_traits(check.float_model);
    std::vector<OutputFidelity> fidelities;
    fidelities.reserve(names.size());
    for (size_t output = 0; output < names.size(); ++output) fidelities.emplace_back(output, traits[output]);
    std::vector<ErrorOverTime> curves;
    curves.reserve(names.size());
    for (size_t output = 0; output < names.size(); ++output) curves.emplace_back(output);
    std::vector<FlattenedOutput> quantized_ports = watch_quantized_ports(container_.program(shape), traits);
    Symptoms symptoms(check.float_model);

    std::vector<Metric*> metrics{&task, &symptoms};
    enlist(accuracies, metrics);
    enlist(fidelities, metrics);
    enlist(curves, metrics);
    enlist(quantized_ports, metrics);
    const bool is_only_shape = container_.shape_count() == 1;
    if (!is_only_shape) enlist(pooled_, metrics);
    Evaluator(check.samples, reference_for(container_, shape, check, workers_.threads), workers_)
        .evaluate("checking the container", candidate_for(container_, shape, check, workers_.threads), metrics);
    if (is_only_shape) pooled_ = accuracies;

    found.task = task.result();
    found.reference_is_at_chance = is_at_chance(check.task, found.task);
    if (check.samples.has_labels() && found.task.labelled_samples < found.samples) {
      warnings_.add(
          cat("the labels cover only ", found.task.labelled_samples, " of ", counted(found.samples, "sample")));
    }
    for (size_t output = 0; output < names.size(); ++output) {
      found.outputs.push_back({.name = names[output],
                               .accuracy = accuracies[output],
                               .fidelity = fidelities[output].result(),
                               .over_time = curves[output].result()});
    }
    for (const std::string& text : symptoms.warnings(check.samples, check.task, found.task)) warnings_.add(text);
    for (const FlattenedOutput& port : quantized_ports) {
      if (const auto warning = port.warning()) warnings_.add(*warning);
      if (const auto fidelity = port.fidelity()) found.outputs[port.output()].fidelity = *fidelity;
    }
    return found;
  }

  const std::vector<OutputAccuracy>& pooled() const { return pooled_; }

 private:
  const LoadedContainer& container_;
  const Workers& workers_;
  Warnings& warnings_;
  std::vector<OutputAccuracy> pooled_;
};

/// Keeps the lower agreement, the lower labelled metric, and each output's lower fidelity.
void keep_worse(const ShapeAccuracy& shape, AccuracyReport& report) {
  if (report.outputs.empty()) {
    report.task = shape.task;
    report.outputs = shape.outputs;
    return;
  }
  TaskResult by_agreement = shape.task.agreement.value < report.task.agreement.value ? shape.task : report.task;
  const auto labelled_score = [](const TaskResult& task) {
    return task.metrics.empty() ? HUGE_VAL : task.metrics.front().after.value;
  };
  const TaskResult& by_labels = labelled_score(shape.task) < labelled_score(report.task) ? shape.task : report.task;
  by_agreement.metrics = by_labels.metrics;
  by_agreement.labelled_samples = by_labels.labelled_samples;
  report.task = std::move(by_agreement);

  for (size_t output = 0; output < report.outputs.size(); ++output) {
    Fidelity& lowest = report.outputs[output].fidelity;
    if (shape.outputs[output].fidelity.value < lowest.value) lowest = shape.outputs[output].fidelity;
  }
}

/// A low cosine shows in every form of the report. What only the fidelity sees is put into words, gate or no gate.
void warn_of_hidden_errors(const AccuracyReport& report, Warnings& warnings) {
  constexpr size_t kMostNamed = 3;
  for (const OutputReport& output : worst_outputs(report, kMostNamed)) {
    if (output.fidelity.is_clearly_wrong()) warnings.add(cat("output '", output.name, "' ", output.fidelity.cause));
  }
}

}  // namespace

Predictor reference_for(const LoadedContainer& container, size_t shape, const ShapeCheck& check, int threads) {
  Predictor raw = check.at_own_lengths ? check.at_own_lengths : graph_predictor(check.float_model, threads);
  if (!check.expected.empty()) raw = container.saved_raw_outputs(check.expected, shape);
  return container.followed_by_head(std::move(raw), shape, threads);
}

Predictor candidate_for(const LoadedContainer& container, size_t shape, const ShapeCheck& check, int threads) {
  return check.candidate ? check.candidate : container.predictor(shape, threads);
}

void measure_container(const LoadedContainer& container, const std::vector<ShapeCheck>& checks, bool thumbnails,
                       const Workers& workers, AccuracyReport& report, Warnings& warnings) {
  ContainerMeter meter(container, checks.front().task, workers, warnings);
  std::optional<size_t> worst_shape;
  for (size_t shape = 0; shape < checks.size(); ++shape) {
    const ShapeAccuracy& found = report.shapes.emplace_back(meter.measure(shape, checks[shape]));
    if (found.samples == 0) {
      warnings.add(cat("no sample fits the shape ", found.shape, ", so it was not measured"));
      continue;
    }
    if (!worst_shape || found.task.agreement.value < report.task.agreement.value) worst_shape = shape;
    report.samples += found.samples;
    if (checks[shape].samples.has_sequences()) report.sequences += checks[shape].samples.sequences().size();
    keep_worse(found, report);
  }
  ensure(worst_shape.has_value(), "no shape has samples");
  for (size_t output = 0; output < report.outputs.size(); ++output)
    report.outputs[output].accuracy = meter.pooled()[output];
  report.seconds_per_step = container.seconds_per_step();
  warn_of_hidden_errors(report, warnings);
  if (thumbnails) report.thumbnails = make_thumbnails(container, *worst_shape, checks[*worst_shape], report.task.worst);
}

}  // namespace omf
