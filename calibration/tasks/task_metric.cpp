#include "calibration/tasks/task_metric.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/metrics/metrics.h"
#include "calibration/tasks/agreement.h"
#include "calibration/tasks/label_scorer.h"
#include "format/error.h"

namespace omf {
namespace {

constexpr size_t kWorstSamples = 8;

bool holds_nan(const Tensor& tensor) {
  return holds_floats(tensor.type()) &&
         std::ranges::any_of(tensor.to_floats(), [](float value) { return std::isnan(value); });
}

}  // namespace

TaskMetric::TaskMetric(Task task, size_t first_output)
    : task_(std::make_shared<const Task>(std::move(task))),
      first_output_(first_output),
      agreements_(
          task_->answer_count(),
          Agreement(task_->kind(), task_->model().picture_size().value_or(PictureSize{.width = 1, .height = 1}))),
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

  std::vector<Workers::Merge> merges;
  bool found_nothing = true;
  for (size_t answer = 0; answer < task_->answer_count(); ++answer) {
    const BeforeAndAfter<Answer> answers{.before = task_->decode(reference, answer),
                                         .after = task_->decode(candidate, answer)};
    found_nothing &= is_nothing(answers.before) && is_nothing(answers.after);
    merges.push_back(agreements_[answer].observe(answers.after, answers.before, is_valid));
    if (answer == 0 && is_labelled) merges.push_back(scorer_->observe(samples, outcome.index, answers));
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
                    .labelled_samples = labelled_samples_};
  if (labelled_samples_ > 0) result.metrics = scorer_->results();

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
