#include "calibration/metrics/evaluator.h"

#include <algorithm>

#include "format/error.h"

namespace omf {

Evaluator::Evaluator(SampleSet samples, Predictor reference, Workers workers, int64_t memory_bytes)
    : samples_(std::move(samples)),
      reference_(std::move(reference)),
      workers_(std::move(workers)),
      free_bytes_(memory_bytes),
      known_(samples_.size()) {}

void Evaluator::keep_if_room(size_t index, const std::vector<Tensor>& outputs) {
  int64_t bytes = 0;
  for (const Tensor& output : outputs) bytes += output.type().bytes();
  if (knows(index) || bytes >= free_bytes_) return;
  free_bytes_ -= bytes;
  known_[index] = outputs;
}

void Evaluator::evaluate(std::string_view step, const Predictor& candidate, const std::vector<Metric*>& metrics) {
  const bool has_room = free_bytes_ > 0;
  const std::vector<Sequence> sequences = samples_.sequences();
  workers_.in_order(step, sequences.size(), [&](size_t number, int thread) -> Workers::Merge {
    const size_t first = sequences[number].first;
    const size_t end = first + sequences[number].count;
    // A reference with state cannot take a sequence up in its middle.
    bool is_known = true;
    for (size_t index = first; index < end; ++index) is_known &= knows(index);

    std::vector<Workers::Merge> merges;
    for (size_t index = first; index < end; ++index) {
      const std::vector<Tensor> inputs = samples_.load(index);
      const Sample sample{.set = samples_, .index = index, .inputs = inputs, .continues = index > first};
      with_context(cat("sample ", samples_.name(index)), [&] {
        const std::vector<Tensor> reference = is_known ? known_[index] : reference_(sample, thread);
        const std::vector<Tensor> outputs = candidate(sample, thread);
        const Outcome outcome{.samples = samples_, .index = index, .candidate = outputs, .reference = reference};
        for (Metric* metric : metrics) merges.push_back(metric->observe(outcome));
        if (has_room) merges.emplace_back([this, index, reference] { keep_if_room(index, reference); });
      });
    }
    return [steps = std::move(merges)] {
      for (const Workers::Merge& merge : steps) merge();
    };
  });
  const bool knows_all = std::ranges::none_of(known_, [](const auto& outputs) { return outputs.empty(); });
  if (knows_all) reference_ = nullptr;
}

void Evaluator::evaluate_trials(std::string_view step, const std::vector<Trial>& trials) {
  for (size_t index = 0; index < samples_.size(); ++index) {
    const std::vector<Tensor> inputs = samples_.load(index);
    with_context(cat("sample ", samples_.name(index)), [&] {
      const std::vector<Tensor> reference =
          knows(index) ? known_[index] : reference_({.set = samples_, .index = index, .inputs = inputs}, 0);
      workers_.for_each("", trials.size(), [&](size_t trial, int /*thread*/) {
        const std::vector<Tensor> outputs = trials[trial].run(reference);
        const Outcome outcome{.samples = samples_, .index = index, .candidate = outputs, .reference = reference};
        trials[trial].metric->observe(outcome)();
      });
    });
    if (workers_.progress && !step.empty()) workers_.progress(step, index + 1, samples_.size());
  }
}

}  // namespace omf
