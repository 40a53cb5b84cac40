#include "quantizer/recipe/loss.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "optimizer/partition.h"
#include "quantizer/sample_uses.h"

namespace omf {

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

LossMeter::LossMeter(const Graph& reference, SampleSet samples, const Soc& soc, const Workers& workers)
    : soc_(soc),
      threads_(workers.threads),
      logits_(reference),
      reference_(logits_.added_to(reference)),
      evaluator_(std::move(samples), graph_predictor(reference_, threads_), workers, kKeptOutputBytes) {}

Loss LossMeter::measure(Graph quantized) {
  const size_t model_outputs = quantized.outputs.size();
  std::vector<Partition> partitions = partition(quantized, soc_);
  const Predictor candidate = graph_predictor(logits_.added_to(std::move(quantized)), threads_, std::move(partitions));
  OutputLosses losses(reference_);
  evaluator_.evaluate("measuring the loss", candidate, {&losses});
  const auto worst_of = [&](const std::vector<double>& all) {
    return std::ranges::max(std::span(all).first(model_outputs));
  };
  return {.worst = worst_of(losses.per_output()),
          .total = losses.total(),
          .worst_cosine = 1 - worst_of(losses.cosine_losses())};
}

}  // namespace omf
