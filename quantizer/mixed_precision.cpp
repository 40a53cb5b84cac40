#include "quantizer/mixed_precision.h"

#include <utility>

#include "calibration/runner.h"
#include "quantizer/judge.h"

namespace omf {
namespace {

constexpr size_t kMostLayerTrials = 128;
constexpr size_t kMostSiteTrials = 48;

/// Each trial is a copy of much of the graph, so a very large graph gets fewer.
size_t affordable_trials(const Graph& graph, size_t most) {
  constexpr size_t kNodesAtFullCount = 500;
  return std::clamp<size_t>(most * kNodesAtFullCount / (graph.nodes.size() + 1), 4, most);
}

}  // namespace

std::vector<std::vector<const Node*>> layer_groups(const Graph& graph, const QuantPlan& plan, size_t most) {
  std::vector<const Node*> layers;
  for (const Node& node : graph.nodes) {
    if (node.is_layer() && plan.layers.at(node.name).weight_bits <= kInt8Bits) layers.push_back(&node);
  }
  std::vector<std::vector<const Node*>> groups(std::min(affordable_trials(graph, most), layers.size()));
  for (size_t index = 0; index < layers.size(); ++index)
    groups[index * groups.size() / layers.size()].push_back(layers[index]);
  return groups;
}

MixedPrecision::MixedPrecision(Analysis& analysis, QuantPlan& plan, const SampleSet& samples, const Workers& workers)
    : analysis_(analysis),
      plan_(plan),
      samples_(samples),
      workers_(workers),
      names_(tensor_names(analysis.graph)),
      float_share_(float_share(analysis.graph, plan)) {
  find_suspects();
  std::vector<QuantPlan> trials;
  for (const Suspect& suspect : suspects_) trials.push_back(trial(suspect));
  const std::vector<double> losses = trial_losses(analysis.graph, trials, samples, workers);
  for (size_t index = 0; index < losses.size(); ++index) suspects_[index].loss = losses[index];
  // A site's own layers round it in any case, so only what its other readers lose is held against it.
  for (Suspect& site : suspects_) {
    for (const Suspect& reader : suspects_) {
      if (site.layers.empty() && !reader.layers.empty() && reader.site == site.site)
        site.loss = std::max(0.0, site.loss - reader.loss);
    }
  }
  rank();
}

void MixedPrecision::find_suspects() {
  constexpr double kEffortPerStoredElement = 12;
  constexpr int64_t kWeightsPerSpareByte = 5;  // FP16 weights may add a fifth to the INT8 ones.
  const Graph& graph = analysis_.graph;
  double effort = 1;
  double macs = 1;
  for (const Node& node : graph.nodes) {
    effort += float_effort(graph, node);
    macs += static_cast<double>(graph.multiply_accumulates(node));
    if (node.is_layer())
      spare_weight_bytes_ += graph.type(node.inputs[Layer::kWeights]).elements() / kWeightsPerSpareByte;
  }
  std::map<std::string, size_t> input_sites;
  for (size_t index = 0; index < analysis_.sites.size(); ++index) {
    const Site& site = analysis_.sites[index];
    for (const std::string& layer : site.layers) input_sites[layer] = index;
    if (site.has_side_readers && site.matters() && plan_.tensors.at(site.tensors.front()).stored &&
        suspects_.size() < affordable_trials(graph, kMostSiteTrials)) {
      suspects_.push_back(
          {.site = index, .effort = kEffortPerStoredElement * static_cast<double>(site.elements) / effort});
    }
  }
  for (const std::vector<const Node*>& layers : layer_groups(graph, plan_, kMostLayerTrials)) {
    Suspect& suspect =
        suspects_.emplace_back(Suspect{layers, layers.size() == 1 ? input_sites.at(layers[0]->name) : SIZE_MAX});
    for (const Node* layer : layers) {
      suspect.effort += float_effort(graph, *layer) / effort;
      suspect.macs += static_cast<double>(graph.multiply_accumulates(*layer)) / macs;
    }
  }
}

QuantPlan MixedPrecision::trial(const Suspect& suspect) const {
  QuantPlan alone;
  for (const Node* layer : suspect.layers) {
    const std::string& input = names_[layer->inputs[Layer::kInput]];
    alone.layers[layer->name] = plan_.layers.at(layer->name);
    alone.tensors[input] = plan_.tensors.at(input);
    alone.tensors[input].stored = false;
  }
  if (!suspect.layers.empty()) return alone;

  const Site& site = analysis_.sites[suspect.site];
  for (const std::string& name : site.tensors) alone.tensors[name] = plan_.tensors.at(name);
  return alone;
}

void MixedPrecision::rank() {
  std::ranges::stable_sort(suspects_, std::greater(),
                           [](const Suspect& suspect) { return suspect.loss / (suspect.effort + 1e-4); });
}

double MixedPrecision::remaining_loss() const {
  double sum = 0;
  for (const Suspect& suspect : suspects_) sum += suspect.spared ? 0 : suspect.loss;
  return sum;
}

void MixedPrecision::refine_ranges() {
  constexpr size_t kMostRefined = 6;
  constexpr double kLeastShare = 0.05;
  constexpr double kClearlyBetter = 0.75;  // Anything less may be luck on so few samples.
  struct Option {
    Suspect* suspect;
    RangeRule rule;
  };
  std::vector<Suspect*> worst;
  for (Suspect& suspect : suspects_) {
    const bool sole_reader = suspect.layers.size() == 1 && analysis_.sites[suspect.site].layers.size() == 1;
    if (sole_reader && suspect.loss > kLeastShare * remaining_loss()) worst.push_back(&suspect);
  }
  std::ranges::stable_sort(worst, std::greater(), &Suspect::loss);
  worst.resize(std::min(worst.size(), kMostRefined));

  std::vector<Option> options;
  std::vector<QuantPlan> trials;
  for (Suspect* suspect : worst) {
    // The present rule goes first, and is measured again on the same samples as its rivals.
    options.push_back({suspect});
    trials.push_back(trial(*suspect));
    for (const RangeRule rule : {RangeRule::kMinMax, RangeRule::kPercentile, RangeRule::kMse, RangeRule::kKl}) {
      QuantPlan other = trial(*suspect);
      TensorPlan& input = other.tensors.begin()->second;
      if (input.rule == name_of(rule)) continue;
      input.range = analysis_.range(suspect->site, rule);
      options.push_back({suspect, rule});
      trials.push_back(std::move(other));
    }
  }
  const std::vector<double> losses = trial_losses(analysis_.graph, trials, samples_, workers_);
  constexpr ptrdiff_t kRules = 4;
  for (auto present = losses.begin(); present != losses.end(); present += kRules) {
    const auto best = std::min_element(present, present + kRules);
    if (*best >= kClearlyBetter * *present) continue;
    const auto [suspect, rule] = options[best - losses.begin()];
    set_range(plan_, analysis_.sites[suspect->site], analysis_.range(suspect->site, rule), name_of(rule));
    suspect->loss *= *best / *present;
  }
  rank();
}

void MixedPrecision::spare(Suspect& suspect) {
  double total = 0;
  for (const Suspect& each : suspects_) total += each.loss;
  suspect.spared = true;
  float_share_ += suspect.macs;
  if (suspect.layers.empty()) analysis_.sites[suspect.site].kept_float = true;
  for (const Node* node : suspect.layers) {
    LayerPlan& layer = plan_.layers.at(node->name);
    layer.int8 = false;
    if (std::exchange(layer.per_tensor, false)) layer.weights = {};  // The scheme binds only integer layers.
    layer.reason = cat("sensitive: ", std::lround(100 * suspect.loss / std::max(total, 1e-30)), "% of the INT8 error");
    const int64_t weights = analysis_.graph.type(node->inputs[Layer::kWeights]).elements();
    if (weights > spare_weight_bytes_) continue;
    spare_weight_bytes_ -= weights;
    plan_.keep_float(node->name, layer.reason, kHalfBits);
  }
  decide_storage(plan_, analysis_.sites);
}

bool MixedPrecision::spare_bargains() {
  constexpr double kBargain = 6;
  constexpr double kLeastShare = 0.01;
  constexpr double kMostFloat = 0.05;
  const double total = remaining_loss();
  bool spared = false;
  for (Suspect& suspect : suspects_) {
    const double share = suspect.loss / total;
    if (!(share > kLeastShare && share > kBargain * suspect.effort) || float_share_ + suspect.macs > kMostFloat)
      continue;
    spare(suspect);
    spared = true;
  }
  return spared;
}

bool MixedPrecision::spare_down_to(double fraction, double most_float) {
  const double goal = fraction * remaining_loss();
  bool spared = false;
  for (Suspect& suspect : suspects_) {
    if (spared && remaining_loss() <= goal) break;
    if (suspect.spared || (suspect.macs > 0 && float_share_ + suspect.macs > most_float)) continue;
    // Under a cap, room that is left is not spent on what hardly matters.
    if (most_float < 1 && suspect.loss < 0.5 * suspect.effort * remaining_loss()) continue;
    spare(suspect);
    spared = true;
  }
  return spared;
}

bool MixedPrecision::widen_all_weights() {
  bool widened = false;
  for (auto& [name, layer] : plan_.layers) {
    if (layer.int8 || layer.weight_bits >= kHalfBits) continue;
    plan_.keep_float(name, layer.reason, kHalfBits);
    widened = true;
  }
  return widened;
}

}  // namespace omf
