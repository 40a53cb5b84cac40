#include "quantizer/recipe/loss.h"

#include <algorithm>
#include <numeric>

#include "optimizer/lower.h"
#include "optimizer/partition.h"
#include "quantizer/sample_uses.h"
#include "runtime-lite/session.h"

namespace omf {
namespace {

/// Shows a task the outputs that an app would get: without the logits, and after any head.
class AnswerMetric final : public Metric {
 public:
  AnswerMetric(const Task& task, const Executable* head, size_t model_outputs)
      : metric_(task), head_(head), model_outputs_(model_outputs) {}

  Workers::Merge observe(const Outcome& outcome) override {
    const std::vector<Tensor> candidate = as_app_gets(outcome.candidate);
    const std::vector<Tensor> reference = as_app_gets(outcome.reference);
    return metric_.observe(
        {.samples = outcome.samples, .index = outcome.index, .candidate = candidate, .reference = reference});
  }

  TaskResult result() const { return metric_.result(); }

 private:
  std::vector<Tensor> as_app_gets(std::vector<Tensor> outputs) const {
    // Those of open states stand last.
    outputs.resize(head_ == nullptr ? model_outputs_ : head_->program().inputs.size());
    return head_ == nullptr ? outputs : Session(*head_).infer(outputs);
  }

  TaskMetric metric_;
  const Executable* head_;
  size_t model_outputs_;
};

}  // namespace

OutputLosses::OutputLosses(const Graph& reference, int64_t most_elements) : fidelities_(reference.outputs.size()) {
  const std::vector<OutputTrait> traits = output_traits(reference);
  for (size_t output = 0; output < fidelities_.size(); ++output) {
    const int64_t elements = reference.type(reference.outputs[output].tensor).elements();
    if (elements <= most_elements) fidelities_[output].emplace(output, traits[output]);
  }
}

Workers::Merge OutputLosses::observe(const Outcome& outcome) {
  std::vector<Workers::Merge> merges{cosine_.observe(outcome)};
  for (std::optional<OutputFidelity>& fidelity : fidelities_) {
    if (fidelity) merges.push_back(fidelity->observe(outcome));
  }
  return [steps = std::move(merges)] {
    for (const Workers::Merge& merge : steps) merge();
  };
}

std::vector<double> OutputLosses::per_output() const {
  std::vector<double> losses = cosine_losses();
  for (size_t output = 0; output < losses.size(); ++output) {
    if (fidelities_[output]) losses[output] = std::max(losses[output], 1 - fidelities_[output]->result().value);
  }
  return losses;
}

double OutputLosses::total() const {
  const std::vector<double> losses = per_output();
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

LossMeter::LossMeter(const Graph& reference, SampleSet samples, const Soc& soc, const Workers& workers,
                     const std::optional<ModelTask>& task)
    : soc_(soc),
      threads_(workers.threads),
      logits_(reference),
      reference_(logits_.added_to(reference)),
      evaluator_(std::move(samples), graph_predictor(reference_, threads_), workers, kKeptOutputBytes) {
  if (!task) return;
  task_ = task->task;
  if (task->head) head_ = std::make_unique<Executable>(lower(*task->head).program);
}

Loss LossMeter::measure(Graph quantized) {
  const size_t model_outputs = quantized.outputs.size();
  std::vector<Partition> partitions = partition(quantized, soc_);
  const Predictor candidate = graph_predictor(logits_.added_to(std::move(quantized)), threads_, std::move(partitions));
  OutputLosses losses(reference_);
  std::vector<Metric*> metrics{&losses};
  std::optional<AnswerMetric> answers;
  if (task_) metrics.push_back(&answers.emplace(*task_, head_.get(), model_outputs));
  evaluator_.evaluate("measuring the loss", candidate, metrics);

  const auto without_logits = [&](std::vector<double> all) {
    all.resize(model_outputs);
    return all;
  };
  const std::vector<double> per_output = without_logits(losses.per_output());
  Loss loss{.worst = std::ranges::max(per_output),
            .total = losses.total(),
            .worst_cosine = 1 - std::ranges::max(without_logits(losses.cosine_losses())),
            .per_output = per_output};
  if (!answers) return loss;

  // On a few dozen samples agreement moves in jumps, so it weighs the loss, and does not take its place.
  constexpr double kLeastAgreement = 0.1;
  const TaskResult found = answers->result();
  loss.agreement = found.agreement.value;
  loss.total /= std::max(kLeastAgreement, loss.agreement);
  if (!found.metrics.empty()) loss.metric = found.metrics.front();
  return loss;
}

}  // namespace omf
