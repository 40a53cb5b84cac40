#include "converter/diagnosis/better_preprocessing.h"

#include <algorithm>

#include "calibration/metrics/evaluator.h"
#include "calibration/metrics/metrics.h"
#include "calibration/tasks/task_metric.h"
#include "converter/diagnosis/alternatives.h"

namespace omf {
namespace {

/// Every alternative is tried on this many samples, which is enough to drop those that are plainly worse.
constexpr size_t kScreeningSamples = 16;
/// The best few are then tried on this many, where a gain of ten points stands out from chance.
constexpr size_t kConfirmingSamples = 64;
constexpr size_t kMostConfirmed = 2;

SampleSet only_labelled(const SampleSet& samples) {
  if (!samples.has_labels()) return {};
  std::vector<bool> is_labelled(samples.size());
  for (size_t index = 0; index < samples.size(); ++index) {
    is_labelled[index] = !std::holds_alternative<std::monostate>(samples.label(index));
  }
  return samples.where(is_labelled);
}

/// Whether any of a few samples loads differently. Arrays of floats are taken as they are.
bool changes_samples(const Preprocessing& steps, const SampleSet& samples) {
  const SampleSet few = samples.spread(kScreeningSamples);
  const SampleSet changed = few.with_preprocessing(steps);
  for (size_t index = 0; index < few.size(); ++index) {
    if (few.load(index).front().bytes().view() != changed.load(index).front().bytes().view()) return true;
  }
  return false;
}

/// Runs the float model on some samples as they are, once, and compares other ways to prepare them with that.
class PreprocessingTrials {
 public:
  PreprocessingTrials(const Task& task, const TellingOutputs& outputs, const Predictor& float_model,
                      const SampleSet& samples, bool uses_labels, const Workers& workers)
      : task_(task),
        outputs_(outputs),
        float_model_(float_model),
        uses_labels_(uses_labels),
        evaluator_(samples, float_model, workers, kKeptBytes) {}

  size_t samples() const { return evaluator_.samples().size(); }

  PreprocessingEvidence run(const Preprocessing& steps) {
    const SampleSet changed = evaluator_.samples().with_preprocessing(steps);
    const Predictor alternative = [&](const Sample& sample, int thread) {
      const std::vector<Tensor> inputs = changed.load(sample.index);
      return float_model_({.set = changed, .index = sample.index, .inputs = inputs}, thread);
    };
    if (uses_labels_) {
      TaskMetric metric(task_, outputs_.first);
      evaluator_.evaluate(kStep, alternative, {&metric});
      return labelled_evidence(metric.result());
    }
    UnlabelledEvidence metric(task_, outputs_, steps);
    evaluator_.evaluate(kStep, alternative, {&metric});
    return metric.result();
  }

 private:
  static constexpr const char* kStep = "trying other preprocessing";
  static constexpr int64_t kKeptBytes = 64 << 20;

  static PreprocessingEvidence labelled_evidence(const TaskResult& result) {
    // Several alternatives are tried, so the interval of the gain has to stay clear of 0 by a margin.
    constexpr double kLeastSureGain = 0.02;
    if (result.metrics.empty()) return {};
    const LabelledMetric& metric = result.metrics.front();
    return {.figure = metric.name,
            .given = metric.before.value,
            .alternative = metric.after.value,
            .is_clear = metric.change.interval && metric.change.interval->low > kLeastSureGain};
  }

  const Task& task_;
  const TellingOutputs& outputs_;
  const Predictor& float_model_;
  bool uses_labels_;
  Evaluator evaluator_;
};

/// Those that do no worse than the given preprocessing, best first.
std::vector<Preprocessing> most_promising(const std::vector<Preprocessing>& alternatives, PreprocessingTrials& trials) {
  std::vector<std::pair<PreprocessingEvidence, size_t>> screened;
  for (size_t index = 0; index < alternatives.size(); ++index) {
    const PreprocessingEvidence evidence = trials.run(alternatives[index]);
    const bool may_be_better = evidence.alternative > 0 && evidence.alternative >= evidence.given;
    if (may_be_better) screened.emplace_back(evidence, index);
  }
  std::ranges::stable_sort(screened, std::greater(), [](const auto& entry) { return entry.first.merit(); });
  screened.resize(std::min(screened.size(), kMostConfirmed));
  std::vector<Preprocessing> promising;
  promising.reserve(screened.size());
  for (const auto& [evidence, index] : screened) promising.push_back(alternatives[index]);
  return promising;
}

}  // namespace

std::optional<BetterPreprocessing> find_better_preprocessing(const Task& task, const TellingOutputs& outputs,
                                                             const Predictor& float_model, const SampleSet& samples,
                                                             const Workers& workers) {
  const std::optional<Preprocessing>& given = task.model().preprocessing;
  if (!given || samples.empty() || samples.is_synthetic()) return std::nullopt;
  const SampleSet labelled = only_labelled(samples);
  const bool uses_labels = !labelled.empty();
  const SampleSet& used = uses_labels ? labelled : samples;

  std::vector<Preprocessing> alternatives = usual_alternatives(*given, holds_floats(task.model().inputs.types.front()));
  std::erase_if(alternatives, [&](const Preprocessing& steps) {
    const bool can_be_judged = uses_labels || UnlabelledEvidence::exists_for(task, outputs, steps);
    return !can_be_judged || !changes_samples(steps, used);
  });

  PreprocessingTrials screening(task, outputs, float_model, used.spread(kScreeningSamples), uses_labels, workers);
  PreprocessingTrials confirming(task, outputs, float_model, used.spread(kConfirmingSamples), uses_labels, workers);
  std::optional<BetterPreprocessing> best;
  PreprocessingEvidence best_evidence;
  for (const Preprocessing& steps : most_promising(alternatives, screening)) {
    const PreprocessingEvidence evidence = confirming.run(steps);
    if (!evidence.is_clear || evidence.merit() <= best_evidence.merit()) continue;
    best_evidence = evidence;
    best = {.steps = steps,
            .figure = evidence.figure,
            .before = evidence.given,
            .after = evidence.alternative,
            .samples = confirming.samples()};
  }
  return best;
}

}  // namespace omf
