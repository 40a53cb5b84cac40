#include "calibration/tasks/task_metric.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/metrics/metrics.h"
#include "calibration/tasks/agreement.h"
#include "calibration/tasks/label_scorer.h"
#include "calibration/tasks/layouts.h"
#include "format/error.h"

namespace omf {
namespace {

constexpr size_t kWorstSamples = 8;

bool holds_nan(const Tensor& tensor) {
  return holds_floats(tensor.type()) &&
         std::ranges::any_of(tensor.to_floats(), [](float value) { return std::isnan(value); });
}

/// The classes, decisions, points or mask of an answer. Nothing for the other kinds, whose agreement is low anyway for
/// a model that always says the same.
std::vector<double> choices_in(const Answer& answer) {
  std::vector<double> choices;
  if (const auto* classes = std::get_if<Classification>(&answer)) {
    for (const Ranking& row : classes->rows) choices.push_back(static_cast<double>(row.classes.front()));
  } else if (const auto* decision = std::get_if<Decision>(&answer)) {
    for (size_t index = 0; index < decision->scores.size(); ++index) choices.push_back(decision->is_yes(index) ? 1 : 0);
  } else if (const auto* keypoints = std::get_if<Keypoints>(&answer)) {
    for (const Keypoint& point : keypoints->points) choices.insert(choices.end(), {point.x, point.y});
  } else if (const auto* mask = std::get_if<ClassMask>(&answer)) {
    choices.assign(mask->classes.begin(), mask->classes.end());
  }
  return choices;
}

bool reads_first_grid_only(const Task& task, size_t answer) {
  const TensorType& type = task.model().outputs.types[task.output_index(answer)];
  const bool reads_heatmaps = task.kind() == TaskKind::kKeypoints && !point_layout(type);
  if (task.kind() != TaskKind::kSegment && !reads_heatmaps) return false;
  const auto grid = grid_layout(type, task.model().picture_size());
  return grid && grid->channels * grid->cells() < type.elements();
}

std::vector<std::string> outputs_without_answer(const Task& task) {
  // What a model gives beside finished boxes belongs to those, and so changes with their number and order.
  const bool has_own_boxes = task.kind() == TaskKind::kDetect && task.model().head_classes == 0;
  if (has_own_boxes) return {};
  std::vector<std::string> names = task.model().outputs.names;
  for (const AnswerOutputs& answer : find_answer_outputs(task.kind(), task.model())) {
    for (const std::optional<size_t>& read : {std::optional(answer.main), answer.scores, answer.classes}) {
      if (read) std::erase(names, task.model().outputs.names[*read]);
    }
  }
  return names;
}

}  // namespace

TaskMetric::TaskMetric(Task task, size_t first_output)
    : task_(std::make_shared<const Task>(std::move(task))),
      first_output_(first_output),
      agreements_(
          task_->answer_count(),
          Agreement(task_->kind(), task_->model().picture_size().value_or(PictureSize{.width = 1, .height = 1}))),
      sameness_(task_->answer_count()),
      scorer_(make_label_scorer(*task_)) {}

TaskMetric::TaskMetric(TaskMetric&&) noexcept = default;
TaskMetric& TaskMetric::operator=(TaskMetric&&) noexcept = default;
TaskMetric::~TaskMetric() = default;

Workers::Merge TaskMetric::observe(const Outcome& outcome) {
  const SampleSet& samples = outcome.samples;
  const auto candidate = std::span(outcome.candidate).subspan(first_output_);
  const auto reference = std::span(outcome.reference).subspan(first_output_);
  // A head turns NaN into class 0 or into no boxes, so the outputs in front of it are looked at too.
  const bool is_valid = std::ranges::none_of(outcome.candidate, holds_nan);
  const bool is_labelled =
      samples.has_labels() && !std::holds_alternative<std::monostate>(samples.label(outcome.index));

  const OwnLabel* own_label = is_labelled ? std::get_if<OwnLabel>(&samples.label(outcome.index)) : nullptr;

  std::vector<Workers::Merge> merges;
  if (own_label != nullptr) merges.push_back(observe_own(*own_label, reference, candidate, is_valid));
  bool found_nothing = true;
  for (size_t answer = 0; answer < task_->answer_count(); ++answer) {
    const BeforeAndAfter<Answer> answers{.before = task_->decode(reference, answer),
                                         .after = task_->decode(candidate, answer)};
    found_nothing &= is_nothing(answers.before) && is_nothing(answers.after);
    merges.push_back(agreements_[answer].observe(answers.after, answers.before, is_valid));
    merges.emplace_back([this, answer, choices = choices_in(answers.after)] {
      Sameness& sameness = sameness_[answer];
      if (seen_.empty()) sameness.first = choices;
      sameness.has_changed |= choices.empty() || choices != sameness.first;
    });
    if (answer == 0 && is_labelled && own_label == nullptr)
      merges.push_back(scorer_->observe(samples, outcome.index, answers));
  }
  Seen seen{.index = outcome.index, .name = samples.name(outcome.index)};
  for (size_t output = 0; output < (first_output_ > 0 ? first_output_ : candidate.size()); ++output)
    seen.cosine = std::min(seen.cosine, difference(outcome.candidate[output], outcome.reference[output]).cosine);

  return [this, steps = std::move(merges), seen, is_labelled, found_nothing] {
    for (const Workers::Merge& merge : steps) merge();
    seen_.push_back(seen);
    labelled_samples_ += is_labelled ? 1 : 0;
    nothing_found_ &= found_nothing;
  };
}

Workers::Merge TaskMetric::observe_own(const OwnLabel& label, std::span<const Tensor> reference,
                                       std::span<const Tensor> candidate, bool is_valid) {
  const double before = label.score(reference);
  const double after = is_valid ? label.score(candidate) : 0;
  return [this, metric = label.metric, before, after] {
    own_scores_.metric = metric;
    own_scores_.before.push_back(before);
    own_scores_.after.push_back(after);
  };
}

std::string TaskMetric::blind_spot() const {
  if (task_->kind() == TaskKind::kEmbed && seen_.size() < Agreement::kLeastForAMean)
    return "so few samples do not show what tells embeddings apart";
  for (size_t answer = 0; answer < task_->answer_count(); ++answer) {
    if (!sameness_[answer].has_changed) return "the container gives every sample the same answer";
    if (reads_first_grid_only(*task_, answer)) return "the task reads only the first picture of a batch";
  }
  return "";
}

TaskResult TaskMetric::result() const {
  ensure(!seen_.empty(), "a task was measured on no samples");
  std::vector<Figure> figures;
  figures.reserve(agreements_.size());
  for (const Agreement& agreement : agreements_) figures.push_back(agreement.overall());
  const size_t worst_answer = std::ranges::min_element(figures, {}, &Figure::value) - figures.begin();
  TaskResult result{.kind = task_->kind(),
                    .agreement = figures[worst_answer],
                    .output = task_->model().outputs.names[task_->output_index(worst_answer)],
                    .nothing_found = nothing_found_,
                    .blind_spot = blind_spot(),
                    .unread_outputs = outputs_without_answer(*task_),
                    .labelled_samples = labelled_samples_};
  for (size_t answer = 1; answer < task_->answer_count(); ++answer)
    result.unlabelled_outputs.push_back(task_->model().outputs.names[task_->output_index(answer)]);
  result.metric_is_own = !own_scores_.before.empty();
  if (result.metric_is_own) {
    result.metrics = {mean_metric(own_scores_.metric, {.before = own_scores_.before, .after = own_scores_.after})};
  } else if (labelled_samples_ > 0) {
    result.metrics = scorer_->results();
  }

  const std::vector<double> shares = agreements_[worst_answer].per_sample();
  std::vector<size_t> order(seen_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t sample) { return std::pair(shares[sample], seen_[sample].cosine); });
  order.resize(std::min(order.size(), kWorstSamples));
  for (const size_t sample : order)
    result.worst.push_back({.index = seen_[sample].index, .name = seen_[sample].name, .agreement = shares[sample]});
  return result;
}

}  // namespace omf
