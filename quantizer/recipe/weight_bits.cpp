#include "quantizer/recipe/weight_bits.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <queue>

#include "quantizer/recipe/trials.h"

namespace omf {
namespace {

/// Coarse enough for a loss that stands out, and fine enough that it still grows with the square of the step.
constexpr NumberFormat kTrialFormat = NumberFormat::integer(5);

/// With the largest weight of a channel as the unit. Beside integers, floats lose nothing.
double squared_step(NumberFormat format) { return format.is_integer() ? 1 / std::pow(format.top_level(), 2) : 0; }

NumberFormat next_coarser(NumberFormat format) {
  return format.is_integer() ? NumberFormat::integer(format.bits - 1) : NumberFormat::int8();
}

/// Taking one layer's weights to the next coarser format.
struct Coarsening {
  double loss_per_byte;
  size_t layer;
  int64_t bytes_saved;

  auto operator<=>(const Coarsening&) const = default;
};

}  // namespace

WeightBitAllocator::WeightBitAllocator(const Graph& graph, const FittingSamples& samples, const Workers& workers) {
  std::vector<const Node*> all_layers;
  for (const Node& node : graph.nodes) {
    if (node.is_layer()) all_layers.push_back(&node);
  }
  const std::vector<std::vector<const Node*>> layers_by_trial = share_out_trials(graph, all_layers);
  std::vector<QuantPlan> trials(layers_by_trial.size());
  for (size_t trial = 0; trial < trials.size(); ++trial) {
    for (const Node* layer : layers_by_trial[trial]) {
      trials[trial].layers[layer->name] = {.precision = Precision::floating(kTrialFormat)};
    }
  }
  const std::vector<double> losses = trial_losses(graph, trials, samples, workers);
  for (size_t trial = 0; trial < trials.size(); ++trial) {
    const double loss_per_layer = losses[trial] / static_cast<double>(layers_by_trial[trial].size());
    for (const Node* layer : layers_by_trial[trial]) {
      layers_.push_back({.name = layer->name,
                         .weights = graph.type(layer->inputs[Layer::kWeights]).elements(),
                         .loss_per_squared_step = loss_per_layer / squared_step(kTrialFormat)});
    }
  }
}

bool WeightBitAllocator::save(QuantPlan& plan, int64_t bytes) const {
  std::priority_queue<Coarsening, std::vector<Coarsening>, std::greater<>> cheapest_first;
  const auto offer = [&](size_t index) {
    const LayerCost& layer = layers_[index];
    const NumberFormat present = plan.layers.at(layer.name).precision.weights;
    if (present.bits <= kFewestWeightBits) return;
    const NumberFormat coarser = next_coarser(present);
    const double loss = layer.loss_per_squared_step * (squared_step(coarser) - squared_step(present));
    const int64_t saved = std::max<int64_t>(1, layer.weights * (present.bits - coarser.bits) / CHAR_BIT);
    cheapest_first.push({.loss_per_byte = loss / static_cast<double>(saved), .layer = index, .bytes_saved = saved});
  };
  for (size_t index = 0; index < layers_.size(); ++index) offer(index);
  if (cheapest_first.empty()) return false;

  while (bytes > 0 && !cheapest_first.empty()) {
    const Coarsening next = cheapest_first.top();
    cheapest_first.pop();
    bytes -= next.bytes_saved;
    LayerPlan& layer = plan.layers.at(layers_[next.layer].name);
    layer.precision.weights = next_coarser(layer.precision.weights);
    layer.weights = {};
    layer.bias_correction.clear();
    offer(next.layer);
  }
  return true;
}

}  // namespace omf
