#include "quantizer/size_budget.h"

#include <queue>

#include "quantizer/judge.h"
#include "quantizer/mixed_precision.h"
#include "quantizer/weights.h"

namespace omf {
namespace {

constexpr int kProbeBits = 5;
constexpr size_t kMostTrials = 128;

double squared_step(int bits) { return bits > kInt8Bits ? 0 : 1 / std::pow(top_level(bits), 2); }
int next_lower(int bits) { return bits > kInt8Bits ? kInt8Bits : bits - 1; }

}  // namespace

SizeBudget::SizeBudget(const Graph& graph, const QuantPlan& plan, const SampleSet& samples, const Workers& workers) {
  QuantPlan everything;
  for (const auto& [name, layer] : plan.layers) everything.layers[name] = {false, kProbeBits};
  const auto groups = layer_groups(graph, everything, kMostTrials);
  std::vector<QuantPlan> trials(groups.size());
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const Node* layer : groups[group]) trials[group].layers[layer->name] = {false, kProbeBits};
  }
  const std::vector<double> losses = trial_losses(graph, trials, samples, workers);
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const Node* layer : groups[group]) {
      entries_.push_back({layer->name, graph.type(layer->inputs[Layer::kWeights]).elements(),
                          losses[group] / static_cast<double>(groups[group].size()) / squared_step(kProbeBits)});
    }
  }
}

bool SizeBudget::save(QuantPlan& plan, int64_t bytes) const {
  const auto saving = [&](const Entry& entry) {
    const int bits = plan.layers.at(entry.layer).weight_bits;
    return std::max<int64_t>(1, entry.weights * (bits - next_lower(bits)) / 8);
  };
  std::priority_queue<std::pair<double, size_t>, std::vector<std::pair<double, size_t>>, std::greater<>> cheapest;
  const auto offer = [&](size_t index) {
    const Entry& entry = entries_[index];
    const int bits = plan.layers.at(entry.layer).weight_bits;
    const double loss = entry.loss_per_squared_step * (squared_step(next_lower(bits)) - squared_step(bits));
    if (bits > kFewestWeightBits) cheapest.emplace(loss / static_cast<double>(saving(entry)), index);
  };
  for (size_t index = 0; index < entries_.size(); ++index) offer(index);
  const bool possible = !cheapest.empty();
  while (bytes > 0 && !cheapest.empty()) {
    const size_t index = cheapest.top().second;
    cheapest.pop();
    bytes -= saving(entries_[index]);
    LayerPlan& layer = plan.layers.at(entries_[index].layer);
    layer = {layer.int8, next_lower(layer.weight_bits), layer.reason};
    offer(index);
  }
  return possible;
}

}  // namespace omf
